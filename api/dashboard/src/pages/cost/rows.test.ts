import { expect, test } from "vitest";
import { breakdown } from "./rows";

const took = (median: number) => ({
  forward: { median, low: median, high: median },
  backward: null,
  saved_bytes: null,
});
const module = (path: string, is_layer: boolean, time: number) => ({
  path,
  type: "Type",
  is_layer,
  ...took(time),
});
const op = (index: number, name: string, module: string, time: number) => ({
  index,
  name,
  module,
  ...took(time),
});

test("hand-written attention is listed, and the rows add up to the pass", () => {
  const costs = {
    modules: [module("", false, 100), module("attn", false, 95), module("attn.qkv", true, 18)],
    ops: [op(0, "linear", "attn.qkv", 16), op(1, "matmul", "attn", 60), op(2, "div", "attn", 7)],
  };
  const totals = { forward: 100, backward: null, saved: null };
  const { top, others, rest, between } = breakdown(costs, totals, "forward", 2);
  expect(top.map(({ module, op, forward }) => [module, op, forward])).toEqual([
    ["attn", 1, 60],
    ["attn.qkv", undefined, 18],
  ]);
  expect([others, rest.forward, between.forward, between.backward]).toEqual([1, 7, 15, null]);
});

test("a model that is one layer is one row", () => {
  const costs = { modules: [module("", true, 5)], ops: [op(0, "linear", "", 4)] };
  const { top } = breakdown(costs, { forward: 5, backward: null, saved: null }, "forward", 9);
  expect(top.map(({ forward }) => forward)).toEqual([5]);
});
