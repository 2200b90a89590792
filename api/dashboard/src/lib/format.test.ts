import { expect, test } from "vitest";
import { symbolicShape } from "./format";

test.each([
  [[2, 16, 4096], ["batch", "length", 4096], "batch×length×4096"],
  [[32, 17], ["batch*length", "length+1"], "(batch*length)×(length+1)"],
  [[2, 5, null], ["batch", null, null], "batch×5?×?"],
  [[2, 5], null, "2×5"],
  [[], [], "scalar"],
])("%j, which is %j, reads %s", (example, symbolic, text) =>
  expect(symbolicShape(example, symbolic)).toBe(text),
);
