import { Link } from "react-router";
import { http, type Schema, type VersionPath } from "../../api/client";
import { usePages } from "../../api/pages";
import { link, modelLink } from "../../lib/url";
import { Card, Group } from "../../ui/layout";
import { More } from "../../ui/More";
import { Failure } from "../../ui/states";
import { Badge, Status } from "../../ui/values";

type Relative = Schema<"Relative">;

const reference = ({ model, version }: Relative) => `${model}:${version}`;

/** What a version was derived from, and what was derived from it. Most have neither. */
export function Lineage({ path }: { path: VersionPath }) {
  const lineage = usePages(["lineage", path], (cursor) =>
    http.GET("/api/v1/models/{name}/versions/{version}/lineage", {
      params: { path, query: { cursor } },
    }),
  );
  const { ancestors = [], items: children = [] } = lineage.data ?? {};
  if (!lineage.error && ancestors.length + children.length === 0) return null;
  const own = `${path.name}:${path.version}`;
  return (
    <Card title="Lineage">
      <div className="stack">
        <Failure error={lineage.error} retry={lineage.refetch} />
        {ancestors.length > 0 && (
          <Group title="Derived from">
            {ancestors.map((each, place) => (
              <Entry key={place} of={each} a={reference(each)} b={own} isRemote={place > 0} />
            ))}
          </Group>
        )}
        {children.length > 0 && (
          <Group title="Parent of">
            {children.map((each) => (
              <Entry key={reference(each)} of={each} a={own} b={reference(each)} />
            ))}
          </Group>
        )}
      </div>
      <More of={lineage} />
    </Card>
  );
}

function Entry({ of, a, b, isRemote }: { of: Relative; a: string; b: string; isRemote?: boolean }) {
  const isReady = of.status === "ready";
  const tab = of.status === "deleted" ? "history" : "versions";
  return (
    <div className="row">
      {isRemote && <span className="muted small nowrap">which is from</span>}
      <Link
        className="break"
        to={modelLink(of.model, isReady ? { version: String(of.version) } : { tab })}
      >
        {reference(of)}
      </Link>
      {of.archived && <Badge tone="warn">archived</Badge>}
      {isReady ? (
        <Link
          className="small end"
          aria-label={`Diff ${a} to ${b}`}
          to={link("/compare", { a, b })}
        >
          Diff
        </Link>
      ) : (
        <Status of={of.status} />
      )}
    </div>
  );
}
