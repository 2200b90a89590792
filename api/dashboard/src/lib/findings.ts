// Findings and invariants, in words.
import type { Schema } from "../api/client";
import type { Tone } from "../ui/values";
import { plural } from "./format";

export type Finding = Schema<"Finding">;
type Findings = Pick<Schema<"FindingsAnswer">, "items" | "invariants" | "untested">;

export const FINDING_NAMES: Record<Finding["kind"], string> = {
  batch_leak: "batch leak",
  future_leak: "future leak",
  padding_leak: "padding leak",
  non_finite: "NaN or infinity",
  dropout_in_eval: "dropout in eval",
  scrambled_reshape: "scrambled reshape",
  accidental_broadcast: "accidental broadcast",
  double_softmax: "double softmax",
  never_ran: "never ran",
  unregistered_module: "not registered",
  no_gradient: "no gradient",
  unused_result: "unused result",
  tied_weights: "tied weights",
  blind_spot: "blind spot",
};

export const errorsOf = (items: Finding[]) => items.filter(({ severity }) => severity === "error");

/** The graph's address for a finding: its op, or else its module. */
export const placeOf = ({ op, module }: Finding) => (op === null ? { layer: module } : { op });

export const INVARIANTS = {
  batch: { name: "Batch", finding: "batch_leak", means: "No sample affects another" },
  causal: { name: "Causal", finding: "future_leak", means: "No position sees a later one" },
  padding: { name: "Padding", finding: "padding_leak", means: "Padding affects no result" },
} as const;

export interface Invariant {
  name: string;
  state: string;
  tone?: Tone;
  /** What holding means, or why it was not tested. */
  detail: string;
}

export function invariantsOf({ items, invariants, untested }: Findings): Invariant[] {
  return Object.entries(INVARIANTS).map(([key, { name, finding, means }]) => {
    const held = invariants[key];
    if (held == null) return { name, state: "not tested", detail: untested[key] ?? "" };
    if (held) return { name, state: "held", tone: "good", detail: `${means}.` };
    if (key === "causal" && !items.some(({ kind }) => kind === finding))
      return { name, state: "no", detail: "It looks ahead, as an encoder does." };
    return { name, state: "broken", tone: "bad", detail: `See the ${FINDING_NAMES[finding]}.` };
  });
}

/** Whether anything is wrong. A model on which no experiment ran is not called good. */
export function verdictOf({ items, invariants }: Findings) {
  const errors = errorsOf(items).length;
  if (errors) return { words: plural(errors, "error"), tone: "bad" } as const;
  if (Object.values(invariants).every((held) => held === null))
    return {
      words: "No errors in its structure. Its behaviour was not tested",
      tone: "accent",
    } as const;
  return { words: "No errors found", tone: "good" } as const;
}

type Node = Pick<Schema<"ViewNode">, "kind" | "path" | "members" | "spans" | "open">;

/** The errors at a node. One that is open leaves them to the nodes inside it, if it can. */
export function errorsAt({ kind, path, members, spans, open }: Node, errors: Finding[]) {
  const modules = kind === "module" ? [path] : members;
  return errors.filter(({ op, module }) => {
    if (open) return op === null && kind === "module" && module === path;
    if (op !== null) return spans.some(([first = 0, last = 0]) => first <= op && op <= last);
    return modules.some((own) => module === own || module.startsWith(`${own}.`));
  });
}
