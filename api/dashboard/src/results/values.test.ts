import { expect, test } from "vitest";
import { binaryBytes, count, flops } from "../lib/format";
import { parseAnswer } from "../lib/json";
import { cellText, dotsOf, numberText, numericColumns, type Result } from "./values";

const result = parseAnswer(
  '{"columns":["a","b","c"],"rows":[["x",2.0,"NaN"],["y","NaN",null],["z",9007199254740993,null]]}',
) as Result;

test("one NaN leaves a column numeric", () => expect(numericColumns(result)).toEqual([1]));

test("a cell keeps its type and its digits", () => {
  expect([0, 2].map((row) => numberText(result.rows[row]?.[1]))).toEqual([
    "2.0",
    "9,007,199,254,740,993",
  ]);
});

test("a tiny figure is not zero, and a partial one is marked", () => {
  expect([1.234e-7, -0.05, 0, 999_999].map(count)).toEqual(["1.23e-7", "-0.05", "0", "1M"]);
  expect([flops(2e9, 0), flops(2e9, 3), flops(0, 3)]).toEqual(["2G", "≥ 2G", "unknown"]);
});

test("24 GiB reads as it was typed", () => {
  expect([24 * 2 ** 30, 25.7e9, 512].map(binaryBytes)).toEqual(["24 GiB", "23.9 GiB", "512 B"]);
});

test("every column of a scatter plot is drawn", () => {
  const dots = dotsOf(
    ["x", "a", "b"],
    [
      [1, 2, 3],
      [4, null, 6],
    ],
  );
  expect(dots.map(({ group, x, y }) => `${group} ${x} ${y}`)).toEqual(["a 1 2", "b 1 3", "b 4 6"]);
});

test("a path shows the direction of each step", () => {
  const node = (id: string) => ({ $kind: "node", id, labels: ["M"], properties: { name: id } });
  const feeds = (start: string, end: string) => ({ $kind: "relationship", type: "F", start, end });
  const relationships = [feeds("a", "b"), feeds("c", "b")];
  expect(cellText({ $kind: "path", nodes: [..."abc"].map(node), relationships })).toBe(
    "(:M a)-[:F]->(:M b)<-[:F]-(:M c)",
  );
});
