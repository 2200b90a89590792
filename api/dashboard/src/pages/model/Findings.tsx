import { useQuery } from "@tanstack/react-query";
import { CircleCheck } from "lucide-react";
import { Link } from "react-router";
import { http, type VersionPath } from "../../api/client";
import { allPages, LARGEST_PAGE } from "../../api/pages";
import { FINDING_NAMES } from "../../lib/findings";
import { moduleName, shape } from "../../lib/format";
import { graphLink } from "../../lib/url";
import { Card } from "../../ui/layout";
import { Loaded } from "../../ui/states";
import { Badge } from "../../ui/values";

export function Findings({ path }: { path: VersionPath }) {
  const findings = useQuery({
    queryKey: ["findings", path],
    queryFn: () =>
      allPages((cursor) =>
        http.GET("/api/v1/models/{name}/versions/{version}/findings", {
          params: { path, query: { cursor, limit: LARGEST_PAGE } },
        }),
      ),
  });
  return (
    <Card title="Findings">
      <Loaded query={findings}>
        {({ items, mode, inputs, unchecked }) => (
          <div className="stack tight">
            {items.length === 0 && (
              <p className="row">
                <CircleCheck color="var(--good)" />
                Nothing to report.
              </p>
            )}
            <ul className="list scrolls">
              {items.map(({ key, kind, module, source, message }) => (
                <li key={key} className="break">
                  <div className="row wrap">
                    <Badge tone={kind === "tied_weights" ? undefined : "warn"}>
                      {FINDING_NAMES[kind]}
                    </Badge>
                    <Link className="mono" to={graphLink(path.name, path.version, module)}>
                      {moduleName(module)}
                    </Link>
                    <code className="muted end">{source}</code>
                  </div>
                  {message}
                </li>
              ))}
            </ul>
            <p className="muted small">
              Checked in {mode} mode
              {inputs.length > 0 &&
                `, with inputs of ${inputs.map((input) => shape(input.shape)).join(", ")}`}
              . {unchecked.join(" ")}
            </p>
          </div>
        )}
      </Loaded>
    </Card>
  );
}
