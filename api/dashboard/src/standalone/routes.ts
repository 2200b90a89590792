// Answers the requests of the graph page from the file's data, as the server would.
import type { ViewNode } from "../view/toDiagram";
import type { GraphData, Side } from "./data";
import { FullView } from "./FullView";
import { lighting, related } from "./lighting";

export interface Params {
  path?: { index?: number };
  query?: {
    open?: string[];
    reveal?: string;
    node?: string;
    reach?: string;
    of?: string;
    grad?: boolean;
  };
}

const QUESTIONS: Record<string, [side: Side, direct: boolean]> = {
  feeders: ["source", true],
  consumers: ["target", true],
  upstream: ["source", false],
  downstream: ["target", false],
};

export function routes(data: GraphData) {
  const forward = new FullView(data.forward, data.modules, false);
  const backward =
    typeof data.backward === "string"
      ? data.backward
      : new FullView(data.backward, data.modules, true);

  /** `route` is what follows the version in the API's path. */
  return function answer(route: string, { path, query = {} }: Params): unknown {
    if (route === "tree") return { items: data.modules, next: null };
    if (route === "ops/{index}") return data.ops[path?.index ?? 0];
    const full = query.grad ? backward : forward;
    if (typeof full === "string") throw new Error(full);
    const { open = [], reveal, node, reach, of = "" } = query;
    if (route === "view") return full.collapsed(open, reveal);
    if (route === "view/lighting") return lighting(full, { open, reveal, node }, reach !== "all");
    const question = QUESTIONS[route];
    if (!question) throw new Error("Only the dashboard of a running catalog can show this.");
    return { ...relatedAnswer(full, of, ...question), unknown: data.unknown };
  };
}

/** The fields of the server's answer that the page shows. */
function relatedAnswer(full: FullView, of: string, side: Side, direct: boolean) {
  const port = full.view.nodes.find(({ kind, name }) => kind !== "module" && name === of);
  const found = related(full, port ? [port] : full.find(of), side, direct);
  const ports = (kind: string) =>
    found.flatMap(({ node }) => (node?.kind === kind && !full.isBackward ? [portName(node)] : []));
  return {
    items: found.flatMap(({ name, type, through }) =>
      name ? [{ path: name, type, through }] : [],
    ),
    inputs: ports("input").map((name) => ({ name, label: name })),
    outputs: ports("output").map((name) => ({ name })),
    next: null,
  };
}

/** Many inputs or outputs share one node, which does not say which of them an edge reaches. */
function portName({ id, kind, name, label, repeat }: ViewNode) {
  return repeat > 1 ? `some of the ${label}` : (name ?? id).slice(`${kind}:`.length);
}
