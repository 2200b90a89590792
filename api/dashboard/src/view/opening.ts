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

/** The innermost drawn nodes that are, or hold, the module at `path`. */
export function nodesFor(view: View) {
  const byPath = new Map<string, ViewNode[]>();
  for (const node of view.nodes) {
    const paths =
      node.kind === "module" ? [node.path] : node.kind === "run" && !node.open ? node.members : [];
    for (const path of paths) byPath.set(path, [...(byPath.get(path) ?? []), node]);
  }
  return (path: string) => {
    const parts = path.split(".");
    for (let length = parts.length; length > 0; length--) {
      const nodes = byPath.get(parts.slice(0, length).join("."));
      if (nodes) return nodes.filter((node) => length === parts.length || !node.open);
    }
    return [];
  };
}
