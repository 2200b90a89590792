import { useState } from "react";
import { api, type Schema } from "../../api/client";
import { useCan } from "../../shell/identity";
import { CopyButton } from "../../ui/inputs";
import { Card, Page } from "../../ui/layout";
import { Empty, Notice } from "../../ui/states";
import { NewOwnToken, NewToken } from "./NewToken";
import { People } from "./People";
import { TokenTable } from "./TokenTable";
import "./tokens.css";

export default function TokensPage() {
  const [created, setCreated] = useState<Schema<"CreatedToken">>();
  const can = useCan();
  const me = api.useQuery("get", "/api/v1/me").data;
  return (
    <Page title="Tokens">
      {created && (
        <Notice tone="accent">
          <p>
            Copy the token for <b>{created.name}</b> now. It will not be shown again.
          </p>
          <div className="row wrap">
            <code className="break" aria-label="New token">
              {created.token}
            </code>
            <CopyButton label="Copy the token" text={created.token} />
            <span className="muted small end">Sign-in link</span>
            <CopyButton
              label="Copy a sign-in link"
              text={`${location.origin}/login#token=${created.token}`}
            />
          </div>
        </Notice>
      )}
      {can.own_tokens && (
        <TokenTable own actions={me?.token === null && <NewOwnToken onCreated={setCreated} />} />
      )}
      {can.administer && <People />}
      {can.administer && <TokenTable actions={<NewToken onCreated={setCreated} />} />}
      {!can.own_tokens && !can.administer && (
        <Card>
          <Empty title="Only admins manage tokens">
            Ask one to make or revoke a token for you.
          </Empty>
        </Card>
      )}
    </Page>
  );
}
