import { http, type Schema } from "../../api/client";
import { usePages } from "../../api/pages";
import { NONE } from "../../lib/format";
import { Action } from "../../ui/Action";
import { Card } from "../../ui/layout";
import { More } from "../../ui/More";
import { Loaded } from "../../ui/states";
import { Badge, Time } from "../../ui/values";

/** Everyone who has used single sign-on. A catalog without it shows nothing. */
export function People() {
  const people = usePages(["people"], (cursor) =>
    http.GET("/api/v1/people", { params: { query: { cursor } } }),
  );
  if (!people.error && !people.data?.items.length) return null;
  return (
    <Card title="People" flush>
      <Loaded query={people}>
        {({ items }) => (
          <table className="access" aria-label="People">
            <thead>
              <tr>
                <th>Name</th>
                <th>Role</th>
                <th>Team</th>
                <th className="number">Tokens</th>
                <th>Last sign-in</th>
                <th>
                  <span className="unseen">Actions</span>
                </th>
              </tr>
            </thead>
            <tbody>
              {items.map((person) => (
                <tr key={person.name}>
                  <td className="strong">{person.name}</td>
                  <td>
                    {person.revoked_at ? (
                      <Badge tone="bad">revoked</Badge>
                    ) : (
                      <Badge tone={person.role === "admin" ? "accent" : undefined}>
                        {person.role ?? "none"}
                      </Badge>
                    )}
                  </td>
                  <td>{person.team ?? NONE}</td>
                  <td className="number">{person.tokens}</td>
                  <td>
                    <Time at={person.signed_in_at} />
                  </td>
                  <td className="actions">
                    <Access of={person} />
                  </td>
                </tr>
              ))}
            </tbody>
          </table>
        )}
      </Loaded>
      <More of={people} />
    </Card>
  );
}

function Access({ of: { name, revoked_at, shared_tokens } }: { of: Schema<"Person"> }) {
  const params = { path: { person: name } };
  return revoked_at ? (
    <Action
      title={`Reset ${name}`}
      button="Reset"
      verb="Reset"
      perform={() => http.DELETE("/api/v1/people/{person}", { params })}
    >
      <p>They, or a new account with this name, can then sign in. Their old tokens stay revoked.</p>
    </Action>
  ) : (
    <Action
      title={`End all access of ${name}`}
      button="End access"
      verb="End access"
      danger
      perform={() => http.POST("/api/v1/people/{person}/revoke", { params })}
    >
      <p>Their sessions and tokens end now, and they cannot sign in until you reset them.</p>
      {shared_tokens.length > 0 && (
        <p>
          These tokens, which they made as an admin, will still work: {shared_tokens.join(", ")}.
        </p>
      )}
    </Action>
  );
}
