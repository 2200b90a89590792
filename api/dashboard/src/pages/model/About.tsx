import type { ReactNode } from "react";
import { Link } from "react-router";
import type { Schema, VersionPath } from "../../api/client";
import { graphLink, link } from "../../lib/url";
import { Card, Facts } from "../../ui/layout";
import { Markdown } from "../../ui/Markdown";
import { Badge, Time } from "../../ui/values";
import { VersionFacts } from "../../ui/VersionFacts";
import { Findings } from "./Findings";
import { Lineage } from "./Lineage";
import { ModelActions } from "./ModelActions";
import { Similar } from "./Similar";

interface AboutProps {
  model: Schema<"Model">;
  version?: Schema<"Version">;
  path?: VersionPath;
  noGraph: ReactNode;
}

export function About({ model, version, path, noGraph }: AboutProps) {
  const manages = model.can_manage;
  const filter = (key: string, value: string | null) =>
    value && <Link to={link("/models", { [key]: value })}>{value}</Link>;
  const chips = (items: ReactNode[]) => items.length > 0 && <div className="row wrap">{items}</div>;
  return (
    <div className="with-aside">
      <div className="stack">
        {path && <Findings path={path} />}
        <Card title="Description" actions={manages && <ModelActions model={model} />}>
          {model.description ? (
            <Markdown>{model.description}</Markdown>
          ) : (
            <p className="muted">
              No description yet.{manages && " Edit the model to say what it is for."}
            </p>
          )}
        </Card>
        {version?.description && version.description !== model.description && (
          <Card title={`Notes on v${version.number}`}>
            <Markdown>{version.description}</Markdown>
          </Card>
        )}
        {path ? <Similar path={path} /> : noGraph}
      </div>
      <div className="stack">
        <Card title="Model">
          <Facts
            of={{
              Team: filter("team", model.team),
              Owner: filter("owner", model.owner),
              Tags: chips(
                model.tags.map((tag) => (
                  <Link key={tag} to={link("/models", { tag })}>
                    <Badge>{tag}</Badge>
                  </Link>
                )),
              ),
              Aliases: chips(
                Object.entries(model.aliases).map(([alias, number]) => (
                  <Link key={alias} to={graphLink(model.name, alias)}>
                    <Badge tone="accent">{`@${alias} · v${number}`}</Badge>
                  </Link>
                )),
              ),
              Created: (
                <>
                  <Time at={model.created_at} /> by {model.created_by}
                </>
              ),
              Updated: <Time at={model.updated_at} />,
            }}
          />
        </Card>
        {path && <Lineage key={path.version} path={path} />}
        {version && (
          <Card title={`Version ${version.number}`}>
            <VersionFacts version={version} />
          </Card>
        )}
      </div>
    </div>
  );
}
