// The server's lighting and its four questions, as one walk over the ops of the fully open view.
import type { Schema } from "../api/client";
import { withInsides } from "../view/opening";
import type { ViewNode } from "../view/toDiagram";
import { edgesBy, type FullView } from "./FullView";

export type Side = "source" | "target";

interface Step {
  near: string;
  far: string;
  /** The layer, sibling module, input or output that `far` is part of. */
  unit: ViewNode | undefined;
  /** Whether `far` is in the selection too. */
  isOwn: boolean;
}

/** Every step from the selection towards one side. A direct walk stops at each unit. */
function walk(full: FullView, selected: ViewNode[], side: Side, direct: boolean) {
  const [first] = selected;
  // As in questions, the neighbours of a container are modules at its own depth.
  const depth = (first && !first.is_layer ? full.depthOf(first) : undefined) ?? Infinity;
  function unitOf(id: string) {
    const [own, ...around] = full.ancestry(id);
    if (own?.kind !== "op") return own;
    return around.findLast((node) => node.is_layer || (full.depthOf(node) ?? -1) >= depth);
  }
  const own = withInsides(
    full.view,
    selected.map(({ id }) => id),
  );
  const leaving = edgesBy(full.view.edges, side === "target" ? "source" : "target");
  const steps: Step[] = [];
  const pending = new Set(own);
  for (const near of pending) {
    for (const { [side]: far } of leaving.get(near) ?? []) {
      const unit = unitOf(far);
      steps.push({ near, far, unit, isOwn: own.has(far) });
      if (!(direct && unit)) pending.add(far);
    }
  }
  return steps;
}

export function lighting(
  full: FullView,
  { open, reveal, node }: { open: string[]; reveal?: string; node?: string },
  direct: boolean,
): Schema<"Lighting"> {
  const revealed = reveal ? full.find(reveal) : [];
  const { holders } = full.drawnIn(open, revealed[0]);
  const holder = (id: string) => holders.get(id) ?? id;
  const chosen = full.node(node);
  const selected = chosen && holder(chosen.id) === chosen.id ? [chosen] : revealed;
  const nodes: Schema<"Lighting">["nodes"] = {};
  const edges = new Map<string, Schema<"LitEdge">>();
  for (const side of ["target", "source"] as const) {
    for (const { near, far, unit, isOwn } of walk(full, selected, side, direct)) {
      if (isOwn) continue;
      const [source, target] = side === "target" ? [near, far] : [far, near];
      const edge = { source: holder(source), target: holder(target) };
      if (edge.source !== edge.target) edges.set(JSON.stringify(edge), { ...edge, side });
      if (unit) nodes[holder(unit.id)] = side;
      else nodes[holder(far)] ??= "between";
    }
  }
  for (const { id } of selected) nodes[holder(id)] = "selected";
  return { nodes, edges: [...edges.values()] };
}

/** The units on one side of a selection, in the flow's order, each with the ops on the way. */
export function related(full: FullView, selected: ViewNode[], side: Side, direct: boolean) {
  const flow = full.isBackward ? full.view.nodes.toReversed() : full.view.nodes;
  const places = new Map(flow.map(({ id }, place) => [id, place]));
  const byPlace = (a: string, b: string) => (places.get(a) ?? 0) - (places.get(b) ?? 0);
  // Of several selected calls, one may feed another.
  const areSeveral = new Set(selected.map(({ name }) => name)).size > 1;
  const counts = ({ near, unit, isOwn }: Step) =>
    !isOwn || (areSeveral && !full.ancestry(near).some((node) => node.name === unit?.name));
  const steps = walk(full, selected, side, direct)
    .filter(counts)
    .sort((a, b) => (side === "target" ? byPlace(a.far, b.far) : byPlace(b.far, a.far)));
  // For each unit, and each op outside them: the ops on the way to it.
  const passed = new Map<string, Set<string>>();
  const units = new Set<ViewNode>();
  for (const { near, far, unit } of steps) {
    if (unit) units.add(unit);
    if (!direct) continue;
    const id = unit?.id ?? far;
    const before = [...(passed.get(id) ?? []), ...(passed.get(near) ?? []), ...(unit ? [] : [far])];
    passed.set(id, new Set(before));
  }
  const names = (ops: Iterable<string>) => [...ops].sort(byPlace).map((id) => full.node(id)?.label);
  return [...units]
    .sort((a, b) => byPlace(a.id, b.id))
    .map((unit) => ({ unit, through: [...new Set(names(passed.get(unit.id) ?? []))] }));
}
