import type { Mark } from "../../diagram/types";
import { nodesFor, withInsides } from "../../view/opening";
import type { View, ViewNode } from "../../view/toDiagram";

type Side = "source" | "target";

export interface Lighting {
  nodes: Map<string, Mark>;
  edges: Map<number, Mark>;
  /** The lit nodes, and the ops that lie between them. */
  involved: Set<string>;
}

/**
 * Light a selection and what it is related to.
 *
 * The server's answers decide which modules are lit: a closed box hides which of its inputs reach
 * which outputs, so walking the drawing would light too much. The walk only finds the edges, and
 * which calls of a reused layer are meant. A selection that is no module has no answers, and lights
 * the nodes that it touches.
 */
export function light(
  view: View,
  selected: ViewNode[],
  answers: Record<Side, string[]> | null,
  direct: boolean,
): Lighting {
  const own = withInsides(
    view,
    selected.map((node) => node.id),
  );
  const lighting: Lighting = { nodes: new Map(), edges: new Map(), involved: new Set(own) };
  const kinds = new Map(view.nodes.map((node) => [node.id, node.kind]));
  const find = nodesFor(view);

  for (const side of ["target", "source"] as const) {
    const named = answers?.[side].map(find) ?? [];
    const answered = withInsides(
      view,
      named.flat().map((node) => node.id),
    );
    const isOp = (id: string) => kinds.get(id) === "op" || kinds.get(id) === "ops";
    const isEnd = (id: string) => kinds.get(id) === "input" || kinds.get(id) === "output";
    const steps = stepsTowards(view, side);

    const reached = new Set<string>();
    const pending = new Set(own);
    for (const id of pending) {
      for (const { edge, next } of steps.get(id) ?? []) {
        if (own.has(next) || (answers && !answered.has(next) && !isOp(next) && !isEnd(next)))
          continue;
        lighting.edges.set(edge, side);
        lighting.involved.add(next);
        reached.add(next);
        if (!answers || isEnd(next)) lighting.nodes.set(next, side);
        else if (!direct || !answered.has(next)) pending.add(next);
      }
    }
    const isReached = ({ id }: ViewNode) =>
      [...withInsides(view, [id])].some((inside) => reached.has(inside));
    for (const calls of named) {
      const meant = calls.length > 1 && calls.some(isReached) ? calls.filter(isReached) : calls;
      for (const { id } of meant) lighting.nodes.set(id, side);
    }
  }
  for (const id of withInsides(view, lighting.nodes.keys())) lighting.involved.add(id);
  for (const node of selected) lighting.nodes.set(node.id, "selected");
  view.edges.forEach(({ source, target }, index) => {
    if (!lighting.edges.has(index) && !(own.has(source) && own.has(target)))
      lighting.edges.set(index, "dimmed");
  });
  return lighting;
}

function stepsTowards(view: View, side: Side) {
  const steps = new Map<string, { edge: number; next: string }[]>();
  view.edges.forEach((edge, index) => {
    const from = side === "source" ? edge.target : edge.source;
    steps.set(from, [...(steps.get(from) ?? []), { edge: index, next: edge[side] }]);
  });
  return steps;
}
