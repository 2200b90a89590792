import { Link } from "react-router";
import type { Schema } from "../api/client";
import { shorten, text } from "../lib/format";
import { modelLink } from "../lib/url";
import { Time } from "./values";

type Event = Schema<"Event">;

function sentence({ action, version, alias, changes }: Event) {
  const fields = Object.keys(changes).join(", ");
  const sentences: Record<Event["action"], string> = {
    "model-created": "created the model",
    "model-changed": `changed ${fields}`,
    "model-deleted": "deleted the model",
    "version-added": `added v${version}`,
    "version-ready": `made v${version} ready`,
    "version-failed": `could not trace v${version}`,
    "version-cancelled": `cancelled v${version}`,
    "version-changed": `changed ${fields} of v${version}`,
    "version-deleted": `deleted v${version}`,
    "alias-set": `pointed @${alias} at v${version}`,
    "alias-removed": `removed @${alias}`,
    "token-created": "created a token",
    "token-revoked": "revoked a token",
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
            <span className="grow clip">
              {acrossModels && event.model && (
                <>
                  <Link to={modelLink(event.model)}>{event.model}</Link>{" "}
                </>
              )}
              <span className={acrossModels ? "muted" : "strong"}>{event.actor}</span>{" "}
              <span className={acrossModels ? "muted" : ""}>{sentence(event)}</span>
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
