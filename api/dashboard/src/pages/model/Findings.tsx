import { Link } from "react-router";
import type { VersionPath } from "../../api/client";
import { useFindings } from "../../api/queries";
import {
  errorsOf,
  FINDING_NAMES,
  invariantsOf,
  placeOf,
  verdictOf,
  type Finding,
} from "../../lib/findings";
import { moduleName, plural, shape } from "../../lib/format";
import { forScreen } from "../../lib/messages";
import { graphLink } from "../../lib/url";
import { Breakable } from "../../ui/Breakable";
import { Card } from "../../ui/layout";
import { Loaded, Message, ToneIcon } from "../../ui/states";
import { Badge } from "../../ui/values";

/** Whether anything is wrong with a version: its errors, its invariants, and then the notes. */
export function Findings({ path }: { path: VersionPath }) {
  return (
    <Card label="Findings">
      <Loaded query={useFindings(path)}>
        {(answer) => {
          const { words, tone } = verdictOf(answer);
          const errors = errorsOf(answer.items);
          const notes = answer.items.filter((finding) => !errors.includes(finding));
          const inputs = answer.inputs.map((input) => shape(input.shape)).join(", ");
          return (
            <div className="stack findings">
              <h2 className={`row verdict ${tone}`}>
                <ToneIcon tone={tone} />
                {words}
              </h2>
              {errors.length > 0 && <List path={path} label="Errors" findings={errors} />}
              <ul className="invariants" aria-label="Invariants">
                {invariantsOf(answer).map(({ name, state, tone, detail }) => (
                  <li key={name}>
                    <span className="strong">{name}</span> <Badge tone={tone}>{state}</Badge>
                    <div className="muted small">
                      <Message>{forScreen(detail)}</Message>
                    </div>
                  </li>
                ))}
              </ul>
              {notes.length > 0 && (
                <details>
                  <summary>{plural(notes.length, "note")}</summary>
                  <List path={path} label="Notes" findings={notes} />
                </details>
              )}
              <p className="muted small">
                Checked in {answer.mode} mode{inputs && `, with inputs of ${inputs}`}.{" "}
                <Message>{answer.unchecked.join(" ")}</Message>
              </p>
            </div>
          );
        }}
      </Loaded>
    </Card>
  );
}

function List({
  path,
  label,
  findings,
}: {
  path: VersionPath;
  label: string;
  findings: Finding[];
}) {
  return (
    <ul className="list scrolls" aria-label={label}>
      {findings.map((finding) => {
        const { key, kind, severity, module, op, source, message } = finding;
        return (
          <li key={key} className="break">
            <div className="row wrap">
              <Badge tone={severity === "error" ? "bad" : undefined}>{FINDING_NAMES[kind]}</Badge>
              <Link className="mono" to={graphLink(path.name, path.version, placeOf(finding))}>
                {op !== null && `op ${op} in `}
                <Breakable>{moduleName(module)}</Breakable>
              </Link>
              <code className="muted end">{source}</code>
            </div>
            <Message>{message}</Message>
          </li>
        );
      })}
    </ul>
  );
}
