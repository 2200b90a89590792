import { expect, test } from "vitest";
import { detailLines } from "./review";

test("each change has a line, and a list stays whole", () => {
  const detail = "kernel_size [3, 3] → [5, 5], freq has other values, bias.shape 4 → none";
  expect(detailLines({ sign: "~", detail })).toEqual([
    "kernel_size: [3, 3] → [5, 5]",
    "freq has other values",
    "bias.shape: 4 → none",
  ]);
  expect(detailLines({ sign: "+", detail: "matmul ×2, softmax" })).toEqual(["matmul ×2, softmax"]);
});
