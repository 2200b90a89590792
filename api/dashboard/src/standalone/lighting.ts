// Shows what catalog/graph/render/view/lighting.py found that each step reaches.
import type { Schema } from "../api/client";
import { withInsides } from "../view/opening";
import type { ViewNode } from "../view/toDiagram";
import type { Level, Side } from "./data";
import type { FullView } from "./FullView";

/** The union of these steps' sets, in order. */
function unpack(sets: number[][], steps: Iterable<number>) {
  const [members, rows] = [new Set<number>(), new Set(steps)];
  for (const row of rows) {
    const [base = -1, ...bounds] = sets[row] ?? [];
    if (base >= 0) rows.add(base);
    for (let at = 0; at < bounds.length; at += 2)
      for (let step = bounds[at] ?? 0; step < (bounds[at + 1] ?? 0); step++) members.add(step);
  }
  return [...members].sort((a, b) => a - b);
}

/** As in questions, the neighbours of a container are modules at its own depth. */
function levelOf(full: FullView, [first]: ViewNode[]) {
  const depth = first && !first.is_layer ? full.depthOf(first) : undefined;
  return full.pass.reach.levels[depth ?? "layers"] as Level;
}

/** The steps that some nodes reach outside themselves. */
function reached(full: FullView, nodes: ViewNode[], sets: number[][]) {
  const { ends } = full.pass.reach;
  const own = withInsides(
    full.view,
    nodes.map(({ id }) => id),
  );
  const isOwn = (step: number) => own.has(ends[step] ?? "");
  return { own, steps: unpack(sets, [...ends.keys()].filter(isOwn)).filter((s) => !isOwn(s)) };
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
  const [level, { ends, all }] = [levelOf(full, selected), full.pass.reach];
  const nodes: Schema<"Lighting">["nodes"] = {};
  const edges = new Map<string, Schema<"LitEdge">>();
  for (const side of ["target", "source"] as const) {
    const { own, steps } = reached(full, selected, (direct ? level : all)[side]);
    const [passed, met] = [new Set(own), new Set<string>()];
    for (const step of steps) {
      const [end, unit] = [ends[step], level.units[level.of[step] ?? -1]];
      if (!end) continue;
      met.add(end);
      if (!(direct && unit)) passed.add(end);
      if (unit) nodes[holder(unit[0] ?? end)] = side;
      else nodes[holder(end)] ??= "between";
    }
    for (const { source, target } of full.view.edges) {
      const [near, far] = side === "target" ? [source, target] : [target, source];
      const edge = { source: holder(source), target: holder(target) };
      if (passed.has(near) && met.has(far) && edge.source !== edge.target)
        edges.set(JSON.stringify(edge), { ...edge, side });
    }
  }
  for (const { id } of selected) nodes[holder(id)] = "selected";
  return { nodes, edges: [...edges.values()] };
}

/** The units on one side of a selection, in the flow's order, each with the ops on the way. */
export function related(full: FullView, selected: ViewNode[], side: Side, direct: boolean) {
  const [level, { ends, all }] = [levelOf(full, selected), full.pass.reach];
  // Of several selected calls, one may feed another.
  const names = [...new Set(selected.map(({ name }) => name))];
  const calls = names.map((name) => selected.filter((node) => node.name === name));
  const sets = (direct ? level : all)[side];
  const steps = new Set(calls.flatMap((call) => reached(full, call, sets).steps));
  const found = new Map<unknown, { unit: Level["units"][number]; steps: number[] }>();
  for (const step of [...steps].sort((a, b) => a - b)) {
    const unit = level.units[level.of[step] ?? -1];
    if (unit && !found.get(unit[1] ?? unit)?.steps.push(step))
      found.set(unit[1] ?? unit, { unit, steps: [step] });
  }
  return [...found.values()].map(({ unit: [node, name, type], steps: own }) => {
    // An op is on the way if both ends reach it.
    const back = direct ? unpack(level[side === "source" ? "target" : "source"], own) : [];
    const between = back.filter((step) => steps.has(step) && level.of[step] === null);
    const through = between.flatMap((step) => full.node(ends[step])?.label ?? []);
    return { node: full.node(node), name, type, through: [...new Set(through)] };
  });
}
