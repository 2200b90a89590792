import { Pencil, Trash2 } from "lucide-react";
import { Link } from "react-router";
import { http, type Schema } from "../../api/client";
import { count, flops } from "../../lib/format";
import { modelLink } from "../../lib/url";
import { Action } from "../../ui/Action";
import { Card } from "../../ui/layout";
import { Empty } from "../../ui/states";
import { Badge, Status, Time } from "../../ui/values";
import { RemoveAlias, SetAlias } from "./AliasActions";
import { EditNotes } from "./EditNotes";

type Version = Schema<"Version">;

export function Versions({ model, versions }: { model: Schema<"Model">; versions: Version[] }) {
  const manages = model.can_manage;
  if (!versions.length)
    return (
      <Card>
        <Empty title="No versions">Submit or publish one under this name.</Empty>
      </Card>
    );
  return (
    <Card flush>
      <table aria-label="Versions">
        <thead>
          <tr>
            <th>Version</th>
            <th>Status</th>
            <th>Aliases, tags</th>
            <th className="wide-only">Source</th>
            <th className="number wide-only">Parameters</th>
            <th className="number wide-only">FLOPs</th>
            <th className="wide-only">Added</th>
            {manages && (
              <th>
                <span className="unseen">Actions</span>
              </th>
            )}
          </tr>
        </thead>
        <tbody>
          {versions.map((version) => (
            <tr key={version.number}>
              <td>
                <Link
                  className="strong"
                  to={modelLink(model.name, { version: String(version.number) })}
                >
                  v{version.number}
                </Link>
              </td>
              <td>
                {version.job ? (
                  <Link to={`/jobs/${version.job}`} title="See its job">
                    <Status of={version.status} />
                  </Link>
                ) : (
                  <Status of={version.status} />
                )}{" "}
                {version.archived && <Badge tone="warn">archived</Badge>}
              </td>
              <td>
                <div className="row wrap">
                  {version.aliases.map((alias) => (
                    <span key={alias} className="chip">
                      <Badge tone="accent">{`@${alias}`}</Badge>
                      {manages && <RemoveAlias model={model} alias={alias} from={version.number} />}
                    </span>
                  ))}
                  {version.tags.map((tag) => (
                    <Badge key={tag}>{tag}</Badge>
                  ))}
                </div>
              </td>
              <td className="wide-only mono break">{version.source}</td>
              <td className="wide-only number">{count(version.params)}</td>
              <td className="wide-only number">{flops(version.flops, version.uncounted_ops)}</td>
              <td className="wide-only">
                <Time at={version.created_at} /> by {version.created_by}
              </td>
              {manages && (
                <td className="actions nowrap">
                  <VersionActions model={model} version={version} />
                </td>
              )}
            </tr>
          ))}
        </tbody>
      </table>
    </Card>
  );
}

function VersionActions({ model, version }: { model: Schema<"Model">; version: Version }) {
  const { model: name, number } = version;
  const params = { path: { name, version: String(number) } };
  return (
    <>
      {version.status === "ready" && !version.archived && <SetAlias model={model} to={number} />}
      <EditNotes
        title={`Edit v${number}`}
        button={<Pencil />}
        reference={`${name}:${number}`}
        notes={version}
        read={() => http.GET("/api/v1/models/{name}/versions/{version}", { params })}
        write={(body, header) =>
          http.PATCH("/api/v1/models/{name}/versions/{version}", {
            params: { ...params, header },
            body,
          })
        }
      />
      <Action
        title={`Delete v${number}`}
        button={<Trash2 />}
        verb="Delete"
        danger
        perform={() => http.DELETE("/api/v1/models/{name}/versions/{version}", { params })}
      >
        <p>This removes the version for good. Its number is never used again.</p>
      </Action>
    </>
  );
}
