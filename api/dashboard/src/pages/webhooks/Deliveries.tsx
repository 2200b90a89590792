import { REFRESH } from "../../api/cache";
import { http, type Schema } from "../../api/client";
import { usePages } from "../../api/pages";
import { useWrite } from "../../api/writes";
import { plural } from "../../lib/format";
import { WriteButton } from "../../ui/Action";
import { More } from "../../ui/More";
import { Failure, Loaded } from "../../ui/states";
import { Badge, Time } from "../../ui/values";
import { healthOf } from "./health";

function subject({ model, version, alias }: Schema<"Delivery">) {
  return alias ? `${model}@${alias}` : version ? `${model}:${version}` : model;
}

export function Deliveries({ webhook, isPaused }: { webhook: string; isPaused: boolean }) {
  const deliveries = usePages(
    ["deliveries", webhook],
    (cursor) =>
      http.GET("/api/v1/webhooks/{webhook}/deliveries", {
        params: { path: { webhook }, query: { cursor, limit: 20 } },
      }),
    { refetchInterval: REFRESH.often },
  );
  return (
    <>
      <Loaded query={deliveries}>
        {({ items }) => (
          <ul className="list" aria-label="Deliveries">
            {items.length === 0 && <li className="muted">None yet.</li>}
            {items.map((sent) => (
              <Delivery key={sent.id} sent={sent} canRetry={!isPaused} />
            ))}
          </ul>
        )}
      </Loaded>
      <More of={deliveries} />
    </>
  );
}

function Delivery({ sent, canRetry }: { sent: Schema<"Delivery">; canRetry: boolean }) {
  const path = { webhook: sent.webhook, delivery: sent.id };
  const retry = useWrite(() =>
    http.POST("/api/v1/webhooks/{webhook}/deliveries/{delivery}/retry", { params: { path } }),
  );
  const { word, tone } = healthOf(sent);
  return (
    <li>
      <div className="row">
        <Badge tone={tone}>{word}</Badge>
        <span className="grow break">
          {sent.action} <span className="muted">{subject(sent)}</span>
        </span>
        <Time at={sent.created_at} />
        {canRetry && (
          <WriteButton write={retry} className="quiet">
            {sent.status === "pending" ? "Send now" : "Send again"}
          </WriteButton>
        )}
      </div>
      <Failure error={retry.error} />
      {sent.error && (
        <div className="muted small">
          {sent.error} {plural(sent.attempts, "attempt")}
          {sent.due_at && `; the next is on ${new Date(sent.due_at).toLocaleString()}`}.
        </div>
      )}
    </li>
  );
}
