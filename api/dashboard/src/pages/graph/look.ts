import type { Schema } from "../../api/client";
import type { Look, Mark } from "../../diagram/types";
import type { Finding } from "../../lib/findings";
import { withInsides } from "../../view/opening";
import type { View, ViewNode } from "../../view/toDiagram";
import type { Measure } from "../cost/useMeasure";
import { colouring } from "./colouring";
import type { GraphState } from "./state";

type Lighting = Schema<"Lighting">;

interface Marks {
  node: (id: string) => Mark | undefined;
  edge: (index: number) => Mark | undefined;
  legend: Record<string, string>;
}

/** The marks of a lit view. What is neither lit, nor inside or between lit nodes, is dimmed. */
export function marksOf(view: View, { nodes, edges }: Lighting): Marks {
  const roles = new Map(Object.entries(nodes));
  const involved = withInsides(view, roles.keys());
  const selected = withInsides(
    view,
    [...roles.keys()].filter((id) => roles.get(id) === "selected"),
  );
  const pair = ({ source, target }: { source: string; target: string }) => `${source}\n${target}`;
  const sides = new Map(edges.map((edge) => [pair(edge), edge.side]));
  return {
    legend: { "Flows in": "var(--teal)", "Flows out": "var(--orange)" },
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

/** Marks the `layers` that share the selection's channels, and the closed boxes that hold one. */
export function channelMarks(view: View, selected: ViewNode, layers: string[]): Marks {
  const own = withInsides(view, [selected.id]);
  const shares = ({ kind, path, members, open }: ViewNode) =>
    (kind === "module" ? [path] : open ? [] : members).some((module) =>
      layers.some((layer) => layer === module || (!open && layer.startsWith(`${module}.`))),
    );
  const coupled = new Set(view.nodes.filter(shares).map(({ id }) => id));
  return {
    node: (id) => (coupled.has(id) ? "coupled" : own.has(id) ? undefined : "dimmed"),
    edge: () => "dimmed",
    legend: { "Shares its channels": "var(--teal)" },
  };
}

/** How the view is painted, and what its colours mean. `marks` arrive after the selection. */
export function lookOf(
  view: View,
  selected: ViewNode | undefined,
  colour: GraphState["colour"],
  marks: Marks | undefined,
  measure: Measure | undefined,
  errors: Finding[],
) {
  const { paint, legend } = colouring(view, colour, measure);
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
      ...(errors.length > 0 && { Error: "var(--bad)" }),
      ...marks?.legend,
    },
  };
}
