import { expect, test } from "vitest";
import type { View } from "../../view/toDiagram";
import { marksOf } from "./look";

const parents = { x: null, add: null, block: null, a: "block", b: "block", other: null };
const view = {
  nodes: Object.entries(parents).map(([id, parent]) => ({ id, parent })),
  edges: ["x add", "add a", "a b", "x other"].map((pair) => {
    const [source, target] = pair.split(" ");
    return { source, target };
  }),
} as View;

test("the inside of a selection, and the ops on the way to it, are not dimmed", () => {
  const marks = marksOf(view, {
    nodes: { block: "selected", add: "between", x: "source" },
    edges: [
      { source: "x", target: "add", side: "source" },
      { source: "add", target: "a", side: "source" },
    ],
  });
  const none = undefined;
  expect(Object.keys(parents).map(marks.node)).toEqual([
    "source",
    none,
    "selected",
    none,
    none,
    "dimmed",
  ]);
  expect([0, 1, 2, 3].map(marks.edge)).toEqual(["source", "source", none, "dimmed"]);
});
