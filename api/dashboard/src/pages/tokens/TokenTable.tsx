import type { ReactNode } from "react";
import { api, http } from "../../api/client";
import { usePages } from "../../api/pages";
import { NONE } from "../../lib/format";
import { Action } from "../../ui/Action";
import { Card } from "../../ui/layout";
import { More } from "../../ui/More";
import { Empty, Loaded } from "../../ui/states";
import { Badge, Time } from "../../ui/values";

/** Every live token or, with `own`, the user's. */
export function TokenTable({ own, actions }: { own?: boolean; actions: ReactNode }) {
  const path = own ? "/api/v1/me/tokens" : "/api/v1/tokens";
  const inUse = api.useQuery("get", "/api/v1/me").data?.token;
  const tokens = usePages([path], (cursor) => http.GET(path, { params: { query: { cursor } } }));
  return (
    <Card title={own ? "Yours" : "All tokens"} actions={actions} flush>
      <Loaded query={tokens}>
        {({ items }) =>
          items.length === 0 ? (
            <Empty title="You have no tokens">Make one to use the command line or Python.</Empty>
          ) : (
            <table className="access" aria-label={own ? "Yours" : "Tokens"}>
              <thead>
                <tr>
                  <th>Name</th>
                  <th>Role</th>
                  <th>Team</th>
                  <th>Created</th>
                  <th>Expires</th>
                  <th>
                    <span className="unseen">Actions</span>
                  </th>
                </tr>
              </thead>
              <tbody>
                {items.map(({ id, name, role, team, person, ...token }) => (
                  <tr key={id}>
                    <td>
                      <span className="strong">{name}</span>{" "}
                      {name === inUse && <span className="muted">(you)</span>}
                    </td>
                    <td>
                      <Badge tone={role === "admin" ? "accent" : undefined}>{role}</Badge>
                    </td>
                    <td>{team ?? NONE}</td>
                    <td>
                      <Time at={token.created_at} /> {!person && `by ${token.created_by}`}
                    </td>
                    <td className="muted nowrap">
                      {token.expires_at
                        ? new Date(token.expires_at).toLocaleDateString(undefined, {
                            dateStyle: "medium",
                          })
                        : "never"}
                    </td>
                    <td className="actions">
                      <Action
                        title={`Revoke ${name}`}
                        button="Revoke"
                        verb="Revoke"
                        danger
                        perform={() =>
                          http.DELETE(`${path}/{token}`, { params: { path: { token: id } } })
                        }
                      >
                        <p>Whoever uses it is signed out, and it cannot be restored.</p>
                      </Action>
                    </td>
                  </tr>
                ))}
              </tbody>
            </table>
          )
        }
      </Loaded>
      <More of={tokens} />
    </Card>
  );
}
