import { http } from "../../api/client";
import { usePages } from "../../api/pages";
import { Activity } from "../../ui/Activity";
import { Card } from "../../ui/layout";
import { More } from "../../ui/More";
import { Failure, Loaded, Loading, Notice } from "../../ui/states";
import { Time } from "../../ui/values";

const useHistory = (name: string) =>
  usePages(["history", name], (cursor) =>
    http.GET("/api/v1/models/{name}/history", { params: { path: { name }, query: { cursor } } }),
  );

export function History({ name }: { name: string }) {
  const events = useHistory(name);
  return (
    <Card title="Who changed what">
      <Loaded query={events}>{({ items }) => <Activity events={items} />}</Loaded>
      <More of={events} />
    </Card>
  );
}

/** Stands in for a model that is not found: if it was deleted, its history is still there. */
export function MissingModel({ name, error }: { name: string; error: unknown }) {
  const events = useHistory(name);
  const last = events.data?.items[0];
  if (events.isPending) return <Loading />;
  if (last?.action !== "model-deleted") return <Failure error={error} />;
  return (
    <>
      <Notice tone="warn">
        This model was deleted by {last.actor}, <Time at={last.at} />. Only its history remains.
      </Notice>
      <History name={name} />
    </>
  );
}
