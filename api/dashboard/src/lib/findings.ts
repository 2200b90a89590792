import type { Schema } from "../api/client";

export const FINDING_NAMES: Record<Schema<"Finding">["kind"], string> = {
  never_ran: "never ran",
  unregistered_module: "not registered",
  no_gradient: "no gradient",
  unused_result: "unused result",
  tied_weights: "tied weights",
  blind_spot: "blind spot",
};
