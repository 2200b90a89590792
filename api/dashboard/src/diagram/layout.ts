import ELK, { type ElkExtendedEdge, type ElkNode } from "elkjs/lib/elk-api";
import workerUrl from "elkjs/lib/elk-worker.min.js?url";
import { HEADER_HEIGHT, loadFonts, sizeOf, textWidth } from "./measure";
import { trunks } from "./trunks";
import type { Box, Diagram, Layout } from "./types";

const startWorker = () => new ELK({ workerUrl, algorithms: ["layered"] });
// Made on import, so that the worker loads while the first view is fetched.
const idle = [startWorker()];

// The placement that draws best takes far longer on a large graph.
const LARGE = 120;
const CAREFUL = { "elk.layered.nodePlacement.strategy": "NETWORK_SIMPLEX" };
const QUICK = {
  "elk.layered.nodePlacement.strategy": "LINEAR_SEGMENTS",
  "elk.layered.thoroughness": "1",
};

const SPACING = {
  "elk.spacing.nodeNode": "24",
  "elk.spacing.edgeNode": "18",
  "elk.spacing.edgeEdge": "10",
  "elk.layered.spacing.nodeNodeBetweenLayers": "22",
  "elk.layered.spacing.edgeNodeBetweenLayers": "14",
  "elk.layered.spacing.edgeEdgeBetweenLayers": "8",
};

function toElk(diagram: Diagram): ElkNode {
  const { nodes, edges, direction } = diagram;
  // ELK does not hand these down, so each group repeats them.
  const perGroup = { ...SPACING, ...(nodes.length + edges.length > LARGE ? QUICK : CAREFUL) };
  const root: ElkNode = {
    id: "root",
    children: [],
    layoutOptions: {
      ...perGroup,
      "elk.algorithm": "layered",
      "elk.direction": direction,
      "elk.hierarchyHandling": "INCLUDE_CHILDREN",
      "elk.json.shapeCoords": "ROOT",
      "elk.json.edgeCoords": "ROOT",
      "elk.padding": "[top=24,left=24,bottom=24,right=24]",
    },
  };
  const made = new Map<string | null, ElkNode>();
  nodes.forEach((node, index) => {
    const size = sizeOf(node);
    const child: ElkNode = { id: String(index), ...size };
    if (node.form === "group") {
      child.children = [];
      child.layoutOptions = {
        ...perGroup,
        "elk.padding": `[top=${HEADER_HEIGHT + 6},left=14,bottom=14,right=14]`,
        "elk.nodeSize.constraints": "MINIMUM_SIZE",
        // ELK lays out sideways and then turns the picture, but does not turn this size.
        "elk.nodeSize.minimum": `(${size.height},${size.width})`,
      };
    }
    made.set(node.id, child);
    (made.get(node.parent) ?? root).children?.push(child);
  });
  const end = (id: string) => [made.get(id)?.id ?? id];
  const ports = new Map<string, string[]>();
  const feeds: ElkExtendedEdge[] = [];
  for (const [source, group] of trunks(diagram)) {
    // ELK joins the edges of one port, but not across a group's border. So one edge crosses it,
    // to a point inside from which the trunk starts.
    const start: ElkNode | undefined = group
      ? { id: `point:${source}`, width: 0, height: 0 }
      : made.get(source);
    if (!start) continue;
    start.ports = [{ id: `port:${source}` }];
    ports.set(source, [`port:${source}`]);
    if (!group) continue;
    made.get(group)?.children?.push(start);
    feeds.push({ id: `feed:${source}`, sources: end(source), targets: [start.id] });
  }
  root.edges = edges.map(({ source, target, label, skip }, index): ElkExtendedEdge => ({
    id: `edge${index}`,
    sources: ports.get(source) ?? end(source),
    targets: end(target),
    labels: label ? [{ text: label, width: textWidth(label, "detail"), height: 12 }] : [],
    layoutOptions: { "elk.layered.priority.straightness": skip ? "0" : "10" },
  }));
  root.edges.push(...feeds);
  return root;
}

/** A layout that nobody waits for is stopped, so that it does not hold up the next. */
async function inWorker(graph: ElkNode, signal: AbortSignal): Promise<ElkNode> {
  signal.throwIfAborted();
  const elk = idle.pop() ?? startWorker();
  const stop = () => elk.terminateWorker();
  signal.addEventListener("abort", stop);
  try {
    return await elk.layout(graph);
  } catch {
    throw new Error("This view is too tangled to lay out. Open fewer modules.");
  } finally {
    signal.removeEventListener("abort", stop);
    // A reply can still arrive from a worker that was just stopped.
    if (!signal.aborted) idle.push(elk);
  }
}

/** Place a diagram's nodes and route its edges, in a web worker. */
export async function layOut(diagram: Diagram, signal: AbortSignal): Promise<Layout> {
  await loadFonts();
  const placed = await inWorker(toElk(diagram), signal);
  const descendants = (node: ElkNode): ElkNode[] =>
    (node.children ?? []).flatMap((child) => [child, ...descendants(child)]);
  const places = new Map(descendants(placed).map((node) => [Number(node.id), node]));
  const boxes = diagram.nodes.map((node, index): Box => {
    const { x = 0, y = 0, width = 0, height = 0 } = places.get(index) ?? {};
    return { ...node, x, y, width, height };
  });
  const routes = new Map(placed.edges?.map((edge) => [edge.id, edge]));
  const pointsOf = (id: string) =>
    (routes.get(id)?.sections ?? []).flatMap((part) => [
      part.startPoint,
      ...(part.bendPoints ?? []),
      part.endPoint,
    ]);
  const wires = diagram.edges.map((edge, index) => {
    const label = routes.get(`edge${index}`)?.labels?.[0];
    const points = [...pointsOf(`feed:${edge.source}`), ...pointsOf(`edge${index}`)];
    return { ...edge, points, labelAt: label && { x: label.x ?? 0, y: label.y ?? 0 } };
  });
  return { boxes, wires, width: placed.width ?? 0, height: placed.height ?? 0 };
}
