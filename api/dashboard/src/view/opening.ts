import type { View, ViewNode } from "./toDiagram";

/** A node and all that is drawn inside it. */
export function withInsides(view: View, ids: Iterable<string>) {
  const found = new Set(ids);
  for (const node of view.nodes)
    if (node.parent !== null && found.has(node.parent)) found.add(node.id);
  return found;
}

/** The open nodes once `node` is toggled. */
export function toggled(view: View, node: ViewNode) {
  if (!node.open) return [...view.open, node.id];
  const closed = withInsides(view, [node.id]);
  return view.open.filter((id) => !closed.has(id));
}

/** The open nodes one level further down. Layers and folded runs stay as they are. */
export function deeper(view: View) {
  const next = view.nodes.filter(
    (node) => node.kind === "module" && node.expandable && !node.open && !node.is_layer,
  );
  return [...view.open, ...next.map((node) => node.id)];
}

/** The one closed module that is all there is to see, as when a model wraps a `Sequential`. */
export function soleModule(
  nodes: Pick<ViewNode, "id" | "kind" | "open" | "is_layer" | "expandable">[],
) {
  const [only, ...others] = nodes.filter(({ kind }) => kind !== "input" && kind !== "output");
  const canOpen = only?.kind === "module" && only.expandable && !only.open && !only.is_layer;
  return canOpen && others.length === 0 ? only.id : undefined;
}
