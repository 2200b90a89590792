import { GitCompareArrows, Workflow } from "lucide-react";
import { lazy, Suspense, type ReactNode } from "react";
import { Link, useParams } from "react-router";
import { api, isGone, type Schema, type VersionPath } from "../../api/client";
import { useFindings, useVersion, useVersions } from "../../api/queries";
import { errorsOf } from "../../lib/findings";
import { count, flops, NONE, plural, whole } from "../../lib/format";
import { choice, graphLink, link, modelLink, useUrl } from "../../lib/url";
import { Card, Page, Stats } from "../../ui/layout";
import { Empty, Failure, Loaded, Loading } from "../../ui/states";
import { Badge } from "../../ui/values";
import { VersionSelect } from "../../ui/VersionSelect";
import { About } from "./About";
import { ExportMenu } from "./ExportMenu";
import { History, MissingModel } from "./History";
import { ModuleTree } from "./ModuleTree";
import { OpList } from "./OpList";
import { Versions } from "./Versions";

// Its chart library is large, so it is fetched when the tab is opened.
const Cost = lazy(() => import("../cost/Cost"));

const TABS = ["about", "modules", "ops", "cost", "versions", "history"] as const;

export default function ModelPage() {
  const { name = "" } = useParams();
  const [params, update] = useUrl();
  const model = api.useQuery("get", "/api/v1/models/{name}", { params: { path: { name } } });
  const versions = useVersions(name);
  const wanted = params.get("version") ?? (model.data?.current ?? model.data?.latest)?.toString();
  const chosen = useVersion(
    { name, version: wanted ?? "" },
    { enabled: wanted !== undefined, keepsLast: true },
  );
  const version =
    chosen.data?.status === "ready" && !isGone(chosen.error) ? chosen.data : undefined;
  const path = version && { name, version: String(version.number) };
  const previous = versions.data?.find(
    ({ number, status, archived }) =>
      status === "ready" && !archived && number < (version?.number ?? 0),
  );
  const tab = choice(params, "tab", TABS);

  if (isGone(model.error))
    return (
      <Page title={name}>
        <MissingModel name={name} error={model.error} />
      </Page>
    );

  const actions = (
    <>
      {model.data?.archived && <Badge tone="warn">archived</Badge>}
      {wanted && model.data && (
        <VersionSelect name={name} value={wanted} onChange={(version) => update({ version })} />
      )}
      {path && <ErrorCount path={path} />}
      {path && wanted && (
        <div className="row end">
          {/* By the name that was asked for, which the server reads at the click. */}
          <ExportMenu path={{ name, version: wanted }} />
          <Link
            className="button"
            to={link("/compare", {
              a: `${name}:${previous?.number ?? path.version}`,
              b: previous && `${name}:${path.version}`,
            })}
          >
            <GitCompareArrows />
            Compare
          </Link>
          <Link className="button primary" to={graphLink(name, wanted)}>
            <Workflow />
            Open graph
          </Link>
        </div>
      )}
    </>
  );

  return (
    <Page title={name} actions={actions}>
      <Loaded query={model}>
        {(model) => (
          <>
            {version && (
              <Stats
                of={{
                  Parameters: count(version.params),
                  FLOPs: flops(version.flops, version.uncounted_ops),
                  Layers: whole(version.layers),
                  Ops: whole(version.ops),
                  "Blind spots": version.blind_spots ?? NONE,
                }}
              />
            )}
            <Failure error={chosen.error} retry={chosen.refetch} />
            <nav className="tabs" aria-label="Sections">
              {TABS.map((each) => (
                <Link
                  key={each}
                  to={modelLink(name, { version: params.get("version"), tab: each })}
                  aria-current={each === tab ? "page" : undefined}
                >
                  {each.charAt(0).toUpperCase() + each.slice(1)}
                </Link>
              ))}
            </nav>
            {/* It stays in place while a version loads, so that an open dialog stays open. */}
            <Tab
              {...{ tab, model, version, path }}
              noGraph={chosen.isLoading ? <Loading /> : <NoGraph name={name} />}
            />
          </>
        )}
      </Loaded>
    </Page>
  );
}

/** Stays in sight on every tab. */
function ErrorCount({ path }: { path: VersionPath }) {
  const count = errorsOf(useFindings(path).data?.items ?? []).length;
  return (
    count > 0 && (
      <Link to={modelLink(path.name, { version: path.version })}>
        <Badge tone="bad">{plural(count, "error")}</Badge>
      </Link>
    )
  );
}

interface TabProps {
  tab: (typeof TABS)[number];
  model: Schema<"Model">;
  noGraph: ReactNode;
  version?: Schema<"Version">;
  path?: VersionPath;
}

function NoGraph({ name }: { name: string }) {
  const action = (
    <Link className="button" to={modelLink(name, { tab: "versions" })}>
      See the versions
    </Link>
  );
  return (
    <Card>
      <Empty title="No graph to show" action={action}>
        A version has a graph once it is ready.
      </Empty>
    </Card>
  );
}

function Tab({ tab, model, version, path, noGraph }: TabProps) {
  const versions = useVersions(model.name);
  if (tab === "versions")
    return (
      <Loaded query={versions}>{(items) => <Versions model={model} versions={items} />}</Loaded>
    );
  if (tab === "history") return <History name={model.name} />;
  if (tab === "about")
    return <About model={model} version={version} path={path} noGraph={noGraph} />;
  if (!path) return noGraph;
  if (tab === "cost")
    return (
      <Suspense fallback={<Loading />}>
        <Cost key={path.version} path={path} />
      </Suspense>
    );
  return tab === "modules" ? (
    <ModuleTree key={path.version} path={path} />
  ) : (
    <OpList key={path.version} path={path} />
  );
}
