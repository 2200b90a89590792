import { expect, test } from "vitest";
import { ownName, parentPaths } from "./tree";

test("a name with dots stays under its own parent", () => {
  const depths = { "": 0, heads: 1, "heads.v1.5": 2, "heads.v1.5.fc": 3, norm: 1 };
  const parents = parentPaths(Object.entries(depths).map(([path, depth]) => ({ path, depth })));
  expect([...parents].map(([path, parent]) => [parent, ownName(path, parent)])).toEqual([
    ["", "heads"],
    ["heads", "v1.5"],
    ["heads.v1.5", "fc"],
    ["", "norm"],
  ]);
});
