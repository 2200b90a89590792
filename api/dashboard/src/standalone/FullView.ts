// The server's `view`, made from the fully open one. tests/teams/test_html.py compares the two.
import type { View, ViewNode } from "../view/toDiagram";
import type { GraphData, Pass } from "./data";

export class FullView {
  readonly view: View;
  private readonly byId: Map<string, ViewNode>;

  constructor(
    readonly pass: Pass,
    private readonly modules: GraphData["modules"],
    readonly isBackward: boolean,
  ) {
    this.view = pass.view;
    this.byId = new Map(pass.view.nodes.map((node) => [node.id, node]));
  }

  node = (id: string | null | undefined) => this.byId.get(id ?? "");

  keyOf = (node: ViewNode) => this.pass.frames[node.id]?.[0];

  depthOf = (node: ViewNode) => this.pass.frames[node.id]?.[1];

  /** A node, and then those around it. */
  ancestry(id: string | undefined) {
    const found: ViewNode[] = [];
    for (let node = this.node(id); node; node = this.node(node.parent)) found.push(node);
    return found;
  }

  /** The calls made through a name. For a module that is not drawn, its members, or what holds it. */
  find(name: string, notes: string[] = []): ViewNode[] {
    const where = (wanted: (node: ViewNode) => boolean) => {
      const found = this.view.nodes.filter((node) => node.kind !== "op" && wanted(node));
      return found.length ? found : undefined;
    };
    const reached = (key: string) => where((node) => this.keyOf(node) === key);
    const named = reached(name) ?? where((node) => node.kind === "module" && node.name === name);
    if (named) return named;
    const moduleNamed = (each: string) =>
      this.modules.find(({ path, aliases }) => path === each || aliases.includes(each));
    const own = moduleNamed(name);
    const { path } = own ?? moduleNamed(name.replace(/#\d+$/, "")) ?? {};
    if (path === undefined) throw new Error(`There is no layer “${name}”.`);
    const drawn =
      own &&
      (where((node) => node.kind === "module" && node.path === path) ??
        where((node) => this.keyOf(node)?.replace(/\.?[^.]*$/, "") === path));
    if (drawn) return drawn;
    const reason = this.isBackward ? "no gradient passes through it" : "it ran no op";
    notes.push(`${name} is not drawn: ${reason}.`);
    for (const parts = path.split("."); parts.length; parts.pop()) {
      const holders = reached(parts.join("."));
      if (holders) return holders.slice(0, 1);
    }
    return [];
  }

  /** For each node, the id of the one that is drawn for it: itself, or what hides it. */
  drawnIn(open: string[], selected: ViewNode | undefined) {
    const around = this.ancestry(selected?.id).slice(1);
    const opened = new Set([...open, ...around.map(({ id }) => id)]);
    const holders = new Map<string, string>();
    for (const { id, parent } of this.view.nodes) {
      const holder = parent === null ? undefined : holders.get(parent);
      holders.set(
        id,
        holder === undefined || (holder === parent && opened.has(parent)) ? id : holder,
      );
    }
    return { holders, opened };
  }

  collapsed(open: string[], reveal: string | undefined): View {
    const notes = [...this.view.notes];
    const [selected] = reveal ? this.find(reveal, notes) : [];
    const { holders, opened } = this.drawnIn(open, selected);
    const nodes = this.view.nodes
      .filter(({ id }) => holders.get(id) === id)
      .map((node) => ({ ...node, open: node.open && opened.has(node.id) }));
    const edges = new Map<string, View["edges"][number]>();
    for (const edge of this.view.edges) {
      const [source = "", target = ""] = [holders.get(edge.source), holders.get(edge.target)];
      const pair = JSON.stringify([source, target]);
      if (source !== target && !edges.has(pair)) edges.set(pair, { ...edge, source, target });
    }
    const order = nodes.map(({ id }) => id);
    return {
      ...this.view,
      nodes,
      edges: withSkips([...edges.values()], this.isBackward ? order.reverse() : order),
      open: nodes.filter((node) => node.open).map(({ id }) => id),
      selected: selected?.id ?? null,
      notes,
    };
  }
}

function edgesBy(edges: View["edges"], end: "source" | "target") {
  const found = new Map<string, View["edges"]>();
  for (const edge of edges) {
    if (!found.get(edge[end])?.push(edge)) found.set(edge[end], [edge]);
  }
  return found;
}

/** Mark the edges whose ends are also joined by a longer route. `order` follows the flow. */
function withSkips(edges: View["edges"], order: string[]) {
  const bits = new Map(order.map((id, place) => [id, 1n << BigInt(place)]));
  const of = (sets: Map<string, bigint>, id: string) => sets.get(id) ?? 0n;
  // As bits: all that is upstream of each node, and all that is two or more steps upstream.
  const [upstream, far] = [new Map<string, bigint>(), new Map<string, bigint>()];
  const arriving = edgesBy(edges, "target");
  for (const id of order) {
    for (const { source } of arriving.get(id) ?? []) {
      if (of(bits, source) > of(bits, id)) continue;
      far.set(id, of(far, id) | of(upstream, source));
      upstream.set(id, of(upstream, id) | of(upstream, source) | of(bits, source));
    }
  }
  return edges.map((edge) => ({
    ...edge,
    skip: (of(far, edge.target) & of(bits, edge.source)) !== 0n,
  }));
}
