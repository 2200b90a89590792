import { Trash2 } from "lucide-react";
import { useState } from "react";
import { body, http, type Schema } from "../../api/client";
import { useWrite } from "../../api/writes";
import { Action, WriteButton } from "../../ui/Action";
import { Card, Facts } from "../../ui/layout";
import { Failure, Message, Notice } from "../../ui/states";
import { Badge, Time } from "../../ui/values";
import { Deliveries } from "./Deliveries";
import { HEALTH } from "./health";

export function WebhookCard({ webhook }: { webhook: Schema<"Webhook"> }) {
  const { id, url, events, pending, failed, state, reason } = webhook;
  const params = { path: { webhook: id } };
  const [isOpen, setOpen] = useState(false);
  const isPaused = state === "paused";
  const test = useWrite(() => body(http.POST("/api/v1/webhooks/{webhook}/test", { params })));
  const toggle = useWrite(() =>
    http.POST(`/api/v1/webhooks/{webhook}/${isPaused ? "resume" : "pause"}`, { params }),
  );
  const actions = (
    <>
      <span role="status">
        <Badge tone={HEALTH[state].tone}>{HEALTH[state].word}</Badge>
      </span>
      <WriteButton write={test}>Send a test</WriteButton>
      <WriteButton write={toggle} className={isPaused ? "primary" : undefined}>
        {isPaused ? "Resume" : "Pause"}
      </WriteButton>
      <Action
        title={`Delete the webhook ${id}`}
        button={<Trash2 />}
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
        <Failure error={test.error ?? toggle.error} />
        {reason && (
          <Notice tone={state === "failing" ? "bad" : "warn"}>
            <Message>{reason}</Message>
          </Notice>
        )}
        {test.data && (
          <p className="muted">
            Your last test {test.data.error ? "failed" : "was delivered"}.{" "}
            {test.data.error !== reason && test.data.error}
          </p>
        )}
        <Facts
          of={{
            "Last attempt": webhook.attempted_at && <Time at={webhook.attempted_at} />,
            "Waits until": webhook.waits_until && new Date(webhook.waits_until).toLocaleString(),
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
            {failed > 0 && <Badge>{`${failed} given up`}</Badge>}
          </summary>
          {isOpen && <Deliveries webhook={id} isPaused={isPaused} />}
        </details>
      </div>
    </Card>
  );
}
