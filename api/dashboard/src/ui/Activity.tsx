import { Link } from "react-router";
import type { Schema } from "../api/client";
import { shorten, text } from "../lib/format";
import { modelLink } from "../lib/url";
import { Time } from "./values";

type Event = Schema<"Event">;

function sentence({ action, version, alias, changes }: Event) {
  const fields = Object.keys(changes).join(", ");
  const sentences: Record<Event["action"], string> = {
    "model-created": "created",
    "model-changed": `${fields} changed`,
    "model-deleted": "deleted",
    "version-added": `v${version} added`,
    "version-ready": `v${version} ready`,
    "version-failed": `v${version} failed`,
    "version-cancelled": `v${version} cancelled`,
    "version-changed": `v${version}: ${fields} changed`,
    "version-deleted": `v${version} deleted`,
    "alias-set": `@${alias} → v${version}`,
    "alias-removed": `@${alias} removed`,
    "token-created": "token created",
    "token-revoked": "token revoked",
  };
  return sentences[action];
}

/** Who changed what. Across models each line names its model; within one it gives the values. */
export function Activity({ events, acrossModels }: { events: Event[]; acrossModels?: boolean }) {
  const value = (of: unknown) => (of === null || of === "" ? "nothing" : shorten(text(of), 80));
  return (
    <ul className="list">
      {events.map((event) => (
        <li key={event.id}>
          <div className="row">
            {acrossModels && event.model && (
              <Link className="clip" to={modelLink(event.model)}>
                {event.model}
              </Link>
            )}
            <span className="grow clip" title={`${sentence(event)}, by ${event.actor}`}>
              {sentence(event)} <span className="muted">· {event.actor}</span>
            </span>
            <Time at={event.at} />
          </div>
          {!acrossModels &&
            Object.entries(event.changes).map(([field, { before, after }]) => (
              <div key={field} className="muted small break">
                {field}: {value(before)} → {value(after)}
              </div>
            ))}
        </li>
      ))}
    </ul>
  );
}
