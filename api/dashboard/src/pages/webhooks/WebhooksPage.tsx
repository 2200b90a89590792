import { Webhook } from "lucide-react";
import { useState } from "react";
import { http, type Schema } from "../../api/client";
import { usePages } from "../../api/pages";
import { useCan } from "../../shell/identity";
import { CopyButton } from "../../ui/inputs";
import { Card, Page } from "../../ui/layout";
import { More } from "../../ui/More";
import { Empty, Loaded, Notice } from "../../ui/states";
import { NewWebhook } from "./NewWebhook";
import { WebhookCard } from "./WebhookCard";
import "./webhooks.css";

export default function WebhooksPage() {
  const [created, setCreated] = useState<Schema<"CreatedWebhook">>();
  if (!useCan().administer) {
    return (
      <Page title="Webhooks">
        <Card>
          <Empty title="Only admins manage webhooks">Ask one to add a webhook for you.</Empty>
        </Card>
      </Page>
    );
  }
  return (
    <Page title="Webhooks" actions={<NewWebhook onCreated={setCreated} />}>
      {created && (
        <Notice tone="accent">
          <p>Give the receiver this signing secret now. It will not be shown again.</p>
          <div className="row">
            <code className="break" aria-label="Signing secret">
              {created.secret}
            </code>
            <CopyButton label="Copy the secret" text={created.secret} />
          </div>
        </Notice>
      )}
      <Webhooks />
    </Page>
  );
}

function Webhooks() {
  const webhooks = usePages(["webhooks"], (cursor) =>
    http.GET("/api/v1/webhooks", { params: { query: { cursor } } }),
  );
  return (
    <>
      <Loaded query={webhooks}>
        {({ items }) =>
          items.length === 0 ? (
            <Card>
              <Empty title="No webhooks" icon={Webhook}>
                A webhook tells Slack or your CI when a version is ready or an alias moves.
              </Empty>
            </Card>
          ) : (
            items.map((webhook) => <WebhookCard key={webhook.id} webhook={webhook} />)
          )
        }
      </Loaded>
      <More of={webhooks} />
    </>
  );
}
