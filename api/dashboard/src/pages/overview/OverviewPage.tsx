import { Boxes } from "lucide-react";
import { api } from "../../api/client";
import { count, whole } from "../../lib/format";
import { Card, Page, Stats } from "../../ui/layout";
import { Empty, Loaded } from "../../ui/states";
import { SubmitLink } from "../../ui/SubmitLink";
import { WorkersCard } from "../../ui/WorkersCard";
import { LayerTypes, Sizes, Teams } from "./charts";
import { ModelsWithErrors, RecentActivity } from "./lists";
import { PinnedQueries } from "./PinnedQueries";

export default function OverviewPage() {
  const overview = api.useQuery("get", "/api/v1/overview");
  return (
    <Page title="Overview" actions={<SubmitLink className="end" />}>
      <Loaded query={overview}>
        {({ totals, teams, points, layer_types, findings }) =>
          totals.models === 0 ? (
            <div className="with-aside">
              <Card>
                <Empty title="The catalog is empty" icon={Boxes} action={<SubmitLink />}>
                  Add a first model here, or run <code>catalog submit torchvision:resnet18</code> in
                  a terminal.
                </Empty>
              </Card>
              <WorkersCard />
            </div>
          ) : (
            <>
              <Stats
                of={{
                  Models: whole(totals.models),
                  Versions: whole(totals.versions),
                  Teams: teams.filter(({ team }) => team).length,
                  Parameters: count(totals.params),
                  Errors: whole(totals.findings),
                }}
              />
              <PinnedQueries />
              <div className="grid three">
                <Sizes points={points} total={totals.models} />
                <ModelsWithErrors findings={findings} />
                <LayerTypes types={layer_types} />
                <RecentActivity />
                <div className="stack">
                  <Teams teams={teams} />
                  <WorkersCard />
                </div>
              </div>
            </>
          )
        }
      </Loaded>
    </Page>
  );
}
