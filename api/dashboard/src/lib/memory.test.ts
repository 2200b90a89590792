import { expect, test } from "vitest";
import { amountOf, fitInWords, formatLike, memoryTicks, sizeOf, sizesByLength } from "./memory";

test.each(["0", "-1", "1.5", "1,5", "many"])("a batch of %s is refused", (typed) =>
  expect(() => sizeOf("Batch", typed)).toThrow("Batch must be a whole number"),
);

test("a size is read as people write it", () => {
  expect(["", " 8", "4,096"].map((typed) => sizeOf("Length", typed))).toEqual([undefined, 8, 4096]);
});

test("an amount needs a unit, and the answer is in its kind of unit", () => {
  expect(() => amountOf("24")).toThrow("24GiB or 24GB");
  const peaks = ["24GiB", "24 gi", "24GB", ""].map((amount) => formatLike(amount)(25.7e9));
  expect(peaks).toEqual(["23.9 GiB", "23.9 GiB", "25.7 GB", "25.7 GB"]);
});

test("an upper bound can show that a step fits, and never that it does not", () => {
  const answers = [
    fitInWords(true, "upper_bound"),
    fitInWords(false, "upper_bound"),
    fitInWords(false, "measured"),
  ];
  expect(answers).toEqual(["yes", "not known", "no"]);
});

test("the sizes that ran are listed by length", () => {
  const sizes = [
    { batch: 16, length: 2048 },
    { batch: 2, length: 2048 },
    { batch: 1, length: 16 },
  ];
  expect(Object.entries(sizesByLength(sizes))).toEqual([
    ["Length 16", "batch 1"],
    ["Length 2,048", "batch 2, 16"],
  ]);
});

test("a chart's ticks are round in the user's unit", () => {
  expect(memoryTicks(5.12 * 2 ** 30, true).map(formatLike("1GiB"))).toEqual([
    "0 B",
    "2 GiB",
    "4 GiB",
    "6 GiB",
  ]);
  expect(memoryTicks(999e6, false)).toEqual([0, 250e6, 500e6, 750e6, 1e9]);
});
