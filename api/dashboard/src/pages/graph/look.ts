import type { Schema } from "../../api/client";
import type { Look, Mark } from "../../diagram/types";
import { withInsides } from "../../view/opening";
import type { View, ViewNode } from "../../view/toDiagram";
import type { Measure } from "../cost/useMeasure";
import { colouring } from "./colouring";
import type { GraphState } from "./state";

type Lighting = Schema<"Lighting">;

/** The marks of a lit view. What is neither lit, nor inside or between lit nodes, is dimmed. */
export function marksOf(view: View, { nodes, edges }: Lighting) {
  const roles = new Map(Object.entries(nodes));
  const involved = withInsides(view, roles.keys());
  const selected = withInsides(
    view,
    [...roles.keys()].filter((id) => roles.get(id) === "selected"),
  );
  const pair = ({ source, target }: { source: string; target: string }) => `${source}\n${target}`;
  const sides = new Map(edges.map((edge) => [pair(edge), edge.side]));
  return {
    node(id: string): Mark | undefined {
      const role = roles.get(id);
      if (!involved.has(id)) return "dimmed";
      return role === "between" ? undefined : role;
    },
    edge(index: number): Mark | undefined {
      const edge = view.edges[index];
      if (!edge || (selected.has(edge.source) && selected.has(edge.target))) return undefined;
      return sides.get(pair(edge)) ?? "dimmed";
    },
  };
}

/** How the view is painted, and what its colours mean. `lighting` arrives after the selection. */
export function lookOf(
  view: View,
  selected: ViewNode | undefined,
  colour: GraphState["colour"],
  lighting: Lighting | undefined,
  measure?: Measure,
) {
  const { paint, legend } = colouring(view, colour, measure);
  const marks = selected && lighting && marksOf(view, lighting);
  const nodes = new Map(view.nodes.map((each) => [each.id, each]));
  const look: Look = {
    node(id) {
      const drawn = nodes.get(id);
      return {
        ...(drawn && paint(drawn)),
        mark: id === selected?.id ? "selected" : marks?.node(id),
      };
    },
    edge: (index) => marks?.edge(index),
  };
  return {
    look,
    legend: {
      ...legend,
      ...(view.edges.some((edge) => edge.skip) && { "Skip edge": "var(--accent)" }),
      ...(marks && { "Flows in": "var(--teal)", "Flows out": "var(--orange)" }),
    },
  };
}
