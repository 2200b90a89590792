import { expect, test } from "vitest";
import { count, flops } from "../lib/format";
import { parseAnswer } from "../lib/json";
import { numberText, numericColumns, type Result } from "./values";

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
