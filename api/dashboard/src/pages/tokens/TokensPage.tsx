import { Plus } from "lucide-react";
import { useState } from "react";
import { body, http, type Schema } from "../../api/client";
import { usePages } from "../../api/pages";
import { NONE } from "../../lib/format";
import { useIdentity } from "../../shell/identity";
import { Action } from "../../ui/Action";
import { CopyButton, Field } from "../../ui/inputs";
import { Card, Page } from "../../ui/layout";
import { More } from "../../ui/More";
import { Empty, Loaded, Notice } from "../../ui/states";
import { Badge, Time } from "../../ui/values";

type Created = Schema<"CreatedToken">;

export default function TokensPage() {
  const [created, setCreated] = useState<Created>();
  if (useIdentity().role !== "admin") {
    return (
      <Page title="Tokens">
        <Card>
          <Empty title="Only admins manage tokens">
            Ask one to make or revoke a token for you.
          </Empty>
        </Card>
      </Page>
    );
  }
  return (
    <Page title="Tokens" actions={<NewToken onCreated={setCreated} />}>
      {created && (
        <Notice tone="accent">
          <p>
            Copy the token for <b>{created.name}</b> now. It will not be shown again.
          </p>
          <div className="row">
            <code aria-label="New token">{created.token}</code>
            <CopyButton label="Copy the token" text={created.token} />
            <span className="muted small end">Sign-in link</span>
            <CopyButton
              label="Copy a sign-in link"
              text={`${location.origin}/login#token=${created.token}`}
            />
          </div>
        </Notice>
      )}
      <TokenTable />
    </Page>
  );
}

function NewToken({ onCreated }: { onCreated: (token: Created) => void }) {
  async function create(field: (name: string) => string) {
    const token = {
      name: field("name"),
      role: field("role") as Created["role"],
      team: field("team") || null,
    };
    onCreated(await body(http.POST("/api/v1/tokens", { body: token })));
  }
  return (
    <Action
      title="New token"
      className="primary end"
      button={
        <>
          <Plus />
          New token
        </>
      }
      verb="Create"
      perform={create}
    >
      <Field label="Name" hint="Who uses it, as the history will show.">
        <input name="name" required />
      </Field>
      <Field label="Role">
        <select name="role">
          <option value="reader">reader: sees and queries everything</option>
          <option value="submitter">submitter: also adds models, and manages the team’s</option>
          <option value="admin">admin: manages every model and token</option>
        </select>
      </Field>
      <Field label="Team">
        <input name="team" />
      </Field>
    </Action>
  );
}

function TokenTable() {
  const me = useIdentity();
  const tokens = usePages(["tokens"], (cursor) =>
    http.GET("/api/v1/tokens", { params: { query: { cursor } } }),
  );
  return (
    <Card flush>
      <Loaded query={tokens}>
        {({ items }) => (
          <table aria-label="Tokens">
            <thead>
              <tr>
                <th>Name</th>
                <th>Role</th>
                <th>Team</th>
                <th>Created</th>
                <th>
                  <span className="unseen">Actions</span>
                </th>
              </tr>
            </thead>
            <tbody>
              {items.map(({ id, name, role, team, created_at, created_by }) => (
                <tr key={id}>
                  <td className="break">
                    <span className="strong">{name}</span>{" "}
                    {name === me.name && <span className="muted">(you)</span>}
                  </td>
                  <td>
                    <Badge tone={role === "admin" ? "accent" : undefined}>{role}</Badge>
                  </td>
                  <td>{team ?? NONE}</td>
                  <td>
                    <Time at={created_at} /> by {created_by}
                  </td>
                  <td className="actions">
                    <Action
                      title={`Revoke ${name}`}
                      button="Revoke"
                      verb="Revoke"
                      danger
                      perform={() =>
                        http.DELETE("/api/v1/tokens/{token}", { params: { path: { token: id } } })
                      }
                    >
                      <p>Whoever uses it is signed out, and it cannot be restored.</p>
                    </Action>
                  </td>
                </tr>
              ))}
            </tbody>
          </table>
        )}
      </Loaded>
      <More of={tokens} />
    </Card>
  );
}
