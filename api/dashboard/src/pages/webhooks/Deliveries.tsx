import { useMutation } from "@tanstack/react-query";
import { REFRESH } from "../../api/cache";
import { http, type Schema } from "../../api/client";
import { usePages } from "../../api/pages";
import { plural } from "../../lib/format";
import { More } from "../../ui/More";
import { Failure, Loaded } from "../../ui/states";
import { Badge, Time } from "../../ui/values";

const TONES = { delivered: "good", pending: "warn", failed: "bad" } as const;

function subject({ model, version, alias }: Schema<"Delivery">) {
  return alias ? `${model}@${alias}` : version ? `${model}:${version}` : model;
}

export function Deliveries({ webhook }: { webhook: string }) {
  const deliveries = usePages(
    ["deliveries", webhook],
    (cursor) =>
      http.GET("/api/v1/webhooks/{webhook}/deliveries", {
        params: { path: { webhook }, query: { cursor, limit: 20 } },
      }),
    { refetchInterval: REFRESH.often },
  );
  const retry = useMutation({
    mutationFn: (delivery: string) =>
      http.POST("/api/v1/webhooks/{webhook}/deliveries/{delivery}/retry", {
        params: { path: { webhook, delivery } },
      }),
  });
  return (
    <>
      <Failure error={retry.error} />
      <Loaded query={deliveries}>
        {({ items }) => (
          <ul className="list" aria-label="Deliveries">
            {items.length === 0 && <li className="muted">None yet.</li>}
            {items.map((sent) => (
              <li key={sent.id}>
                <div className="row">
                  <Badge tone={TONES[sent.status]}>{sent.status}</Badge>
                  <span className="grow break">
                    {sent.action} <span className="muted">{subject(sent)}</span>
                  </span>
                  <Time at={sent.created_at} />
                  <button className="quiet" onClick={() => retry.mutate(sent.id)}>
                    {sent.status === "pending" ? "Send now" : "Send again"}
                  </button>
                </div>
                {sent.error && (
                  <div className="muted small">
                    {sent.error} {plural(sent.attempts, "attempt")}
                    {sent.due_at && `; the next is on ${new Date(sent.due_at).toLocaleString()}`}.
                  </div>
                )}
              </li>
            ))}
          </ul>
        )}
      </Loaded>
      <More of={deliveries} />
    </>
  );
}
