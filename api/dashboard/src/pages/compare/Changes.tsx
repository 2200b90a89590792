import type { Schema } from "../../api/client";
import { FINDING_NAMES } from "../../lib/findings";
import { count, flops, moduleName } from "../../lib/format";
import { Breakable } from "../../ui/Breakable";
import { Facts, Group } from "../../ui/layout";
import { Message } from "../../ui/states";
import { Badge } from "../../ui/values";
import { detailLines, invariantChanges } from "./review";

type Diff = Schema<"Diff">;
type Line = Diff["review"][number];
type OnPick = (site: Schema<"ChangeSite">) => void;

const SIGNS = {
  "+": { word: "added", tone: "good" },
  "-": { word: "removed", tone: "bad" },
  "~": { word: "changed", tone: "warn" },
  ">": { word: "renamed", tone: "accent" },
} as const;

function total({ before, after, change }: Diff["params"], uncounted?: Diff["params"]) {
  const [was, is] = uncounted
    ? [flops(before, uncounted.before), flops(after, uncounted.after)]
    : [count(before), count(after)];
  if (uncounted?.before || uncounted?.after) return `${was} → ${is}, with ops not counted`;
  if (!change) return `${is}, unchanged`;
  return (
    <>
      {was} → {is}{" "}
      <b>
        ({change > 0 ? "+" : "−"}
        {(uncounted ? flops : count)(Math.abs(change))})
      </b>
    </>
  );
}

/** The totals, the findings that came or went, and then the changes by importance. */
export function Changes({ diff, onPick }: { diff: Diff; onPick: OnPick }) {
  const findings = Object.entries(diff.findings).flatMap(([state, items]) =>
    items.map((finding) => ({ state, ...finding })),
  );
  const review = diff.review.filter(({ subject }) => !/^\w+ invariant /.test(subject));
  const invariants = invariantChanges(diff.run);
  return (
    <>
      <h2>{diff.identical ? "No change in structure" : "Summary"}</h2>
      <Facts
        of={{
          Parameters: total(diff.params),
          Trainable: total(diff.trainable_params),
          FLOPs: total(diff.flops, diff.uncounted_ops),
        }}
      />
      {invariants.length > 0 && (
        <Group title="Invariants that changed">
          {invariants.map(({ name, before, after }) => (
            <div key={name}>
              <span className="strong">{name}</span> {before} →{" "}
              <Badge tone={after === "held" ? "good" : "bad"}>{after}</Badge>
            </div>
          ))}
        </Group>
      )}
      {findings.length > 0 && (
        <Group title="Findings">
          <ul className="list">
            {findings.map(({ state, kind, severity, module, op, message }, index) => (
              <li key={index} className="break">
                <Badge tone={state !== "new" ? "good" : severity === "error" ? "bad" : undefined}>
                  {`${state}: ${FINDING_NAMES[kind]}`}
                </Badge>
                {state === "new" && (
                  <>
                    {" "}
                    <button
                      className="link mono"
                      onClick={() => onPick({ path: module, op, removed: false })}
                    >
                      {moduleName(module)}
                    </button>
                  </>
                )}
                <div className="small">
                  <Message>{message}</Message>
                </div>
              </li>
            ))}
          </ul>
        </Group>
      )}
      {review.length > 0 && (
        <Group title="What changed">
          <ul className="list">
            {review.map((line, index) => (
              <Change key={index} line={line} onPick={onPick} />
            ))}
          </ul>
        </Group>
      )}
    </>
  );
}

function Change({ line, onPick }: { line: Line; onPick: OnPick }) {
  const { sign, subject, places, numbers, sites } = line;
  const link = (place: number, words: string) => (
    <button key={place} className="link mono" onClick={() => sites[place] && onPick(sites[place])}>
      <Breakable>{words}</Breakable>
    </button>
  );
  return (
    <li className="break">
      <Badge tone={SIGNS[sign].tone}>{SIGNS[sign].word}</Badge> {link(0, subject)}
      {detailLines(line).map((words, index) => (
        <div key={index} className="mono muted">
          {words}
        </div>
      ))}
      {places > 1 && (
        <details>
          <summary>
            {places} places{numbers && `: ${numbers}`}
          </summary>
          <div className="stack tight">
            {sites.map(({ path, op }, place) =>
              link(place, moduleName(path) + (op === null ? "" : `, op ${op}`)),
            )}
          </div>
        </details>
      )}
    </li>
  );
}
