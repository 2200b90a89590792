import type { Look } from "../../diagram/types";
import type { View, ViewNode } from "../../view/toDiagram";
import { colouring } from "./colouring";
import { light } from "./lighting";
import type { GraphState } from "./state";
import type { Related } from "./useRelated";

/** How the view is painted, and what its colours mean. */
export function lookOf(
  view: View,
  node: ViewNode | undefined,
  state: GraphState,
  related: Related,
) {
  const { paint, legend } = colouring(view, state.colour);
  const paths = (side: keyof Related) =>
    related[side].query.data?.items.map((item) => item.path) ?? [];
  // Questions are about all of a module's calls.
  const lighting =
    node?.kind === "module"
      ? light(
          view,
          view.nodes.filter(({ kind, path }) => kind === "module" && path === node.path),
          { source: paths("source"), target: paths("target") },
          state.light === "direct",
        )
      : node && light(view, [node], null, true);

  const nodes = new Map(view.nodes.map((each) => [each.id, each]));
  const look: Look = {
    node(id) {
      const drawn = nodes.get(id);
      const mark =
        lighting && (lighting.nodes.get(id) ?? (lighting.involved.has(id) ? undefined : "dimmed"));
      return { ...(drawn && paint(drawn)), mark };
    },
    edge: (index) => lighting?.edges.get(index),
  };
  const skips: typeof legend = view.edges.some((edge) => edge.skip)
    ? { "Skip edge": "var(--accent)" }
    : {};
  return { look, legend: { ...legend, ...skips } };
}
