import type { Look } from "../../diagram/types";
import { count } from "../../lib/format";
import type { View } from "../../view/toDiagram";

const MEANINGS = {
  added: ["Added", "var(--good)"],
  removed: ["Removed", "var(--bad)"],
  changed: ["Changed", "var(--warn)"],
  renamed: ["Renamed", "var(--blue)"],
  inside: [
    "Dashed: a change inside, or to its inputs",
    "color-mix(in srgb, var(--warn) 45%, var(--surface))",
  ],
} as const;

export function legendOf({ nodes, edges }: View) {
  const closed = nodes.filter(({ open, change }) => !(open && change === "inside"));
  const used = new Set<string | null>([...closed, ...edges].map(({ change }) => change));
  return Object.fromEntries(
    Object.entries(MEANINGS).flatMap(([change, meaning]) => (used.has(change) ? [meaning] : [])),
  );
}

export function lookOf(view: View, picked: string | undefined): Look {
  const nodes = new Map(view.nodes.map((node) => [node.id, node]));
  return {
    node(id) {
      const { change, params } = nodes.get(id) ?? {};
      return {
        mark: change ?? undefined,
        halo: id === picked,
        figure: params ? count(params) : "",
      };
    },
    edge: (index) => view.edges[index]?.change ?? undefined,
  };
}

/** The node to start at: an edit, or failing that whatever holds a change. */
export const firstChange = ({ nodes }: View) =>
  (
    nodes.find(({ change, open }) => change && change !== "inside" && !open) ??
    nodes.find(({ change, open }) => change && !open)
  )?.id;
