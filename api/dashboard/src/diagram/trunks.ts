import type { Diagram } from "./types";

const BUNDLE_FROM = 5;

/**
 * The nodes with so many edges that these should run as one trunk: a rotary embedding feeds each
 * of 80 blocks. Each comes with the group that all its edges lead into, if it lies outside it.
 */
export function trunks({ nodes, edges }: Diagram) {
  const parents = new Map(nodes.map((node) => [node.id, node.parent]));
  const groupsAround = (id: string): string[] => {
    const parent = parents.get(id);
    return parent ? [parent, ...groupsAround(parent)] : [];
  };
  const found = new Map<string, string | undefined>();
  for (const { id } of nodes) {
    const targets = edges
      .filter(({ source }) => source === id)
      .map(({ target }) => groupsAround(target));
    if (targets.length < BUNDLE_FROM) continue;
    const shared = targets[0]?.find((group) => targets.every((groups) => groups.includes(group)));
    found.set(id, shared && !groupsAround(id).includes(shared) ? shared : undefined);
  }
  return found;
}
