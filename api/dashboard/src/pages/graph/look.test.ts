import { expect, test } from "vitest";
import type { View, ViewNode } from "../../view/toDiagram";
import { channelMarks, marksOf } from "./look";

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

test("a closed box shares channels if a layer in it does, and an open one leaves that to the layer", () => {
  const nodes = ["conv", "block", "block.bn", "stage", "stage2"].map((path) => ({
    id: path,
    path,
    kind: "module",
    open: path === "block",
    parent: path === "block.bn" ? "block" : null,
  })) as ViewNode[];
  const marks = channelMarks({ nodes } as View, nodes[0] as ViewNode, [
    "block.bn",
    "stage2.0.conv",
  ]);
  expect(nodes.map(({ id }) => marks.node(id))).toEqual([
    undefined,
    "dimmed",
    "coupled",
    "dimmed",
    "coupled",
  ]);
});
