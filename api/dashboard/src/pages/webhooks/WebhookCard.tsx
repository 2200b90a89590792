import { useMutation } from "@tanstack/react-query";
import { useState } from "react";
import { body, http, type Schema } from "../../api/client";
import { Action } from "../../ui/Action";
import { Card, Facts } from "../../ui/layout";
import { Failure, Notice } from "../../ui/states";
import { Badge, Time } from "../../ui/values";
import { Deliveries } from "./Deliveries";

export function WebhookCard({ webhook }: { webhook: Schema<"Webhook"> }) {
  const { id, url, events, pending, failed } = webhook;
  const params = { path: { webhook: id } };
  const [isOpen, setOpen] = useState(false);
  const test = useMutation({
    mutationFn: () => body(http.POST("/api/v1/webhooks/{webhook}/test", { params })),
  });
  const actions = (
    <>
      <button disabled={test.isPending} onClick={() => test.mutate()}>
        Send a test
      </button>
      <Action
        title={`Delete the webhook ${id}`}
        button="Delete"
        verb="Delete"
        danger
        perform={() => http.DELETE("/api/v1/webhooks/{webhook}", { params })}
      >
        <p>Deliveries that are still pending will not be sent.</p>
      </Action>
    </>
  );
  return (
    <Card title={url ? new URL(url).host : id} actions={actions}>
      <div className="stack">
        <Failure error={test.error} />
        {test.data && (
          <Notice tone={test.data.error ? "bad" : "accent"}>
            {test.data.error ? `The test failed. ${test.data.error}` : "The test was delivered."}
          </Notice>
        )}
        <Facts
          of={{
            Address: url ? <code className="break">{url}</code> : "Lost from the file store",
            Events: events.join(", ") || "all",
            Format: webhook.format,
            Id: <code>{id}</code>,
            Created: (
              <>
                <Time at={webhook.created_at} /> by {webhook.created_by}
              </>
            ),
          }}
        />
        <details onToggle={(event) => setOpen(event.currentTarget.open)}>
          <summary>
            Deliveries {pending > 0 && <Badge tone="warn">{`${pending} pending`}</Badge>}{" "}
            {failed > 0 && <Badge tone="bad">{`${failed} failed`}</Badge>}
          </summary>
          {isOpen && <Deliveries webhook={id} />}
        </details>
      </div>
    </Card>
  );
}
