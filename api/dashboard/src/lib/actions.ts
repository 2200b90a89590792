import type { Schema } from "../api/client";

// An object, so that the compiler notices an action that is missing.
const ALL: Record<Schema<"Event">["action"], null> = {
  "model-created": null,
  "model-changed": null,
  "model-deleted": null,
  "version-added": null,
  "version-ready": null,
  "version-failed": null,
  "version-cancelled": null,
  "version-changed": null,
  "version-deleted": null,
  "profile-added": null,
  "profile-deleted": null,
  "alias-set": null,
  "alias-removed": null,
  "token-created": null,
  "token-revoked": null,
  "person-added": null,
  "person-changed": null,
  "person-revoked": null,
  "person-reset": null,
  "webhook-created": null,
  "webhook-paused": null,
  "webhook-resumed": null,
  "webhook-deleted": null,
};

/** Every action of the history. */
export const ACTIONS = Object.keys(ALL) as (keyof typeof ALL)[];
