// A webhook's present state, and a delivery's, in words.
import type { Schema } from "../../api/client";
import type { Tone } from "../../ui/values";

interface Health {
  word: string;
  tone?: Tone;
}

export const HEALTH: Record<Schema<"Webhook">["state"], Health> = {
  untried: { word: "not tried yet" },
  ok: { word: "working", tone: "good" },
  failing: { word: "failing", tone: "bad" },
  waiting: { word: "waiting", tone: "warn" },
  paused: { word: "paused", tone: "warn" },
};

/** A delivery that is still pending after an attempt has failed at least once. */
export function healthOf({ status, error }: Pick<Schema<"Delivery">, "status" | "error">): Health {
  if (status === "delivered") return { word: status, tone: "good" };
  if (status === "failed") return { word: status, tone: "bad" };
  return error ? { word: "retrying", tone: "bad" } : { word: status, tone: "warn" };
}
