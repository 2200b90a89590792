import { CircleCheck } from "lucide-react";
import { Link } from "react-router";
import { api, type Schema } from "../../api/client";
import { plural } from "../../lib/format";
import { modelLink } from "../../lib/url";
import { Activity } from "../../ui/Activity";
import { Card } from "../../ui/layout";
import { Empty, Loaded } from "../../ui/states";
import { Badge } from "../../ui/values";

const ROWS = 9;

export function RecentActivity() {
  const history = api.useQuery("get", "/api/v1/history", {
    params: { query: { limit: 5 * ROWS } },
  });
  // A new model makes three events, of which one tells the story.
  const telling = ({ action }: Schema<"Event">) =>
    action !== "model-created" && action !== "version-ready";
  return (
    <Card title="Recent activity">
      <Loaded query={history}>
        {({ items }) => <Activity events={items.filter(telling).slice(0, ROWS)} acrossModels />}
      </Loaded>
    </Card>
  );
}

export function ModelsWithErrors({ findings }: { findings: Schema<"Overview">["findings"] }) {
  return (
    <Card title="Models with errors">
      {findings.length === 0 ? (
        <Empty title="No errors found" icon={CircleCheck}>
          Leaks, scrambled reshapes and missing gradients would show here.
        </Empty>
      ) : (
        <ul className="list">
          {findings.slice(0, ROWS).map(({ model, version, count }) => (
            <li key={model} className="row">
              <Link className="clip" to={modelLink(model)}>
                {model}
              </Link>
              <span className="muted grow">v{version}</span>
              <Badge tone="bad">{plural(count, "error")}</Badge>
            </li>
          ))}
        </ul>
      )}
    </Card>
  );
}
