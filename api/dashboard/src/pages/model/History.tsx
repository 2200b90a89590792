import { http } from "../../api/client";
import { usePages } from "../../api/pages";
import { Activity } from "../../ui/Activity";
import { Card } from "../../ui/layout";
import { More } from "../../ui/More";
import { Loaded } from "../../ui/states";

export function History({ name }: { name: string }) {
  const events = usePages(["history", name], (cursor) =>
    http.GET("/api/v1/models/{name}/history", { params: { path: { name }, query: { cursor } } }),
  );
  return (
    <Card title="Who changed what">
      <Loaded query={events}>{({ items }) => <Activity events={items} />}</Loaded>
      <More of={events} />
    </Card>
  );
}
