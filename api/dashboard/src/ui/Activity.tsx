import { Link } from "react-router";
import type { Schema } from "../api/client";
import { text } from "../lib/format";
import { modelLink } from "../lib/url";
import { Time } from "./values";

type Event = Schema<"Event">;

// A longer change is folded, so that one description does not fill the page.
const LONGEST_INLINE = 160;

function sentence({ action, version, alias, person, changes }: Event) {
  const fields = Object.keys(changes).join(", ");
  const named = (field: string) => text(changes[field]?.after ?? changes[field]?.before ?? "");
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
    "profile-added": `v${version} profiled on ${named("device")}`,
    "profile-deleted": `v${version}: profile on ${named("device")} deleted`,
    "alias-set": `@${alias} → v${version}`,
    "alias-removed": `@${alias} removed`,
    "token-created": `token ${named("name")} created`,
    "token-revoked": `token ${named("name")} revoked`,
    "person-added": `${person} first signed in`,
    "person-changed": `${person}: ${fields} changed`,
    "person-revoked": `${person} revoked`,
    "person-reset": `${person} reset`,
    "webhook-created": `webhook ${named("id")} created`,
    "webhook-paused": `webhook ${named("id")} paused`,
    "webhook-resumed": `webhook ${named("id")} resumed`,
    "webhook-deleted": `webhook ${named("id")} deleted`,
  };
  return sentences[action];
}

interface ActivityProps {
  events: Event[];
  /** Name each event's model. */
  acrossModels?: boolean;
  /** Give the values before and after. */
  detailed?: boolean;
}

/** Who changed what. */
export function Activity({ events, acrossModels, detailed = !acrossModels }: ActivityProps) {
  return (
    <ul className="list">
      {events.map((event) => (
        <li key={event.id}>
          <div className="row baseline">
            <span
              className={detailed ? "grow break" : "grow clip"}
              title={`${sentence(event)}, by ${event.actor}`}
            >
              {acrossModels && event.model && (
                <Link to={modelLink(event.model)}>{event.model}</Link>
              )}{" "}
              {sentence(event)} <span className="muted">· {event.actor}</span>
            </span>
            <Time at={event.at} />
          </div>
          {detailed &&
            Object.entries(event.changes).map(([field, change]) => (
              <Change key={field} field={field} {...change} />
            ))}
        </li>
      ))}
    </ul>
  );
}

function Change({ field, ...change }: Event["changes"][string] & { field: string }) {
  const value = (of: unknown) => (of === null || of === "" ? "nothing" : text(of));
  const [before, after] = [value(change.before), value(change.after)];
  if (before.length + after.length <= LONGEST_INLINE)
    return (
      <div className="muted small break">
        {field}: {change.before === null ? after : `${before} → ${after}`}
      </div>
    );
  return (
    <details className="small">
      <summary>{field}: before and after</summary>
      {Object.entries({ Before: before, After: after }).map(([side, shown]) => (
        <section key={side} aria-label={`${side} the change`}>
          <span className="muted">{side}</span>
          <pre className="break" style={{ whiteSpace: "pre-wrap" }}>
            {shown}
          </pre>
        </section>
      ))}
    </details>
  );
}
