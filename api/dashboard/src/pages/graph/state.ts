import { choice, useUrl } from "../../lib/url";
import type { ViewNode } from "../../view/toDiagram";

/** All that decides the picture. It lives in the address, so every view has a link. */
export function useGraphState() {
  const [params, update] = useUrl();
  const op = params.get("op") || undefined;
  const layer = params.get("layer") || undefined;
  return {
    open: params.getAll("open"),
    /** The selected module or call. */
    layer,
    /** What to open the graph down to: that, or else an op by its index. */
    reveal: layer ?? (op && `op:${op}`),
    /** The selected node, where `layer` does not say it: an op, a pile or an input. */
    node: params.get("node") || undefined,
    pass: choice(params, "pass", ["forward", "backward"]),
    light: choice(params, "light", ["direct", "all", "channels"]),
    colour: choice(params, "colour", ["type", "params", "flops", "memory", "time", "saved"]),
    update,
  };
}

export type GraphState = ReturnType<typeof useGraphState>;

/** The address's values that select a node. Not every visit to a container has a name. */
export function selecting(node: ViewNode | undefined) {
  if (node?.kind !== "module") return { layer: null, op: null, node: node?.id };
  const isNamed = node.name !== null || node.call === null;
  return { layer: node.name ?? node.path, op: null, node: isNamed ? null : node.id };
}

/** Whether `layer` names a module that is called several times, and so stands for all those calls. */
export const isEveryCall = (node: ViewNode | undefined, layer: string | undefined) =>
  layer !== undefined && Boolean(node?.name?.startsWith(`${layer}#`));
