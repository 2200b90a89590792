import { choice, useUrl } from "../../lib/url";

/** All that decides the picture. It lives in the address, so every view has a link. */
export function useGraphState() {
  const [params, update] = useUrl();
  return {
    open: params.getAll("open"),
    /** The selected module. */
    layer: params.get("layer") || undefined,
    /** The selected node, where `layer` does not say it: an op, a folded run, or one call. */
    node: params.get("node") || undefined,
    pass: choice(params, "pass", ["forward", "backward"]),
    light: choice(params, "light", ["direct", "all"]),
    colour: choice(params, "colour", ["type", "params", "flops", "memory"]),
    update,
  };
}

export type GraphState = ReturnType<typeof useGraphState>;
