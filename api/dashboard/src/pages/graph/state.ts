import { choice, useUrl } from "../../lib/url";
import type { ViewNode } from "../../view/toDiagram";

/** All that decides the picture. It lives in the address, so every view has a link. */
export function useGraphState() {
  const [params, update] = useUrl();
  return {
    open: params.getAll("open"),
    /** The selected module or call. */
    layer: params.get("layer") || undefined,
    /** The selected node, where `layer` does not say it: an op, a pile or an input. */
    node: params.get("node") || undefined,
    pass: choice(params, "pass", ["forward", "backward"]),
    light: choice(params, "light", ["direct", "all"]),
    colour: choice(params, "colour", ["type", "params", "flops", "memory", "time", "saved"]),
    update,
  };
}

export type GraphState = ReturnType<typeof useGraphState>;

/** The address's values that select a node. Not every visit to a container has a name. */
export function selecting(node: ViewNode | undefined) {
  if (node?.kind !== "module") return { layer: null, node: node?.id };
  const isNamed = node.name !== null || node.call === null;
  return { layer: node.name ?? node.path, node: isNamed ? null : node.id };
}
