/** Each module's parent. A name may hold dots, so it is the nearest module one level up. */
export function parentPaths(modules: { path: string; depth: number }[]) {
  const lastAt: string[] = [];
  const parents = new Map<string, string>();
  for (const { path, depth } of modules) {
    if (depth > 0) parents.set(path, lastAt[depth - 1] ?? "");
    lastAt[depth] = path;
  }
  return parents;
}

export const ownName = (path: string, parent: string) => path.slice(parent ? parent.length + 1 : 0);
