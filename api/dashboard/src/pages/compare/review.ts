import type { Schema } from "../../api/client";
import { INVARIANTS } from "../../lib/findings";
import { text } from "../../lib/format";

/** A review line's detail, with each `name before → after` on a line of its own. */
export function detailLines({ sign, detail }: { sign: string; detail: string }) {
  if (sign !== "~") return detail ? [detail] : [];
  return detail
    .split(/(?<=→.*|other values), (?=[A-Za-z_][\w.]* )/)
    .filter(Boolean)
    .map((change) => change.replace(/^(\S+) (?=.* → )/, "$1: "));
}

/** The invariants that held in one version and were broken in the other. */
export const invariantChanges = (run: Schema<"Diff">["run"]) =>
  Object.entries(INVARIANTS).flatMap(([key, { name }]) =>
    run
      .filter(({ what }) => what === `${key} invariant`)
      .map(({ before, after }) => ({ name, before: text(before), after: text(after) })),
  );
