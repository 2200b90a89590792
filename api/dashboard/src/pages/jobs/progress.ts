import type { Schema } from "../../api/client";
import { NONE } from "../../lib/format";

/** How long a finished job ran. */
export function duration({ started_at, finished_at }: Schema<"Job">) {
  if (!started_at || !finished_at) return NONE;
  const seconds = (Date.parse(finished_at) - Date.parse(started_at)) / 1000;
  return seconds < 90 ? `${seconds.toFixed(1)} s` : `${Math.round(seconds / 60)} min`;
}

/** A running job that says why it waits has lost its worker, or has no disk or database. */
export const statusOf = ({ status, waiting }: Schema<"Job">) =>
  status === "running" && waiting ? "stalled" : status;
