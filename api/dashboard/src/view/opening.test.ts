import { expect, test } from "vitest";
import { soleModule } from "./opening";

const box = {
  id: "model",
  kind: "module",
  open: false,
  is_layer: false,
  expandable: true,
} as const;
const input = { ...box, id: "x", kind: "input" } as const;

test("only a closed container that is the whole picture is opened", () => {
  expect(soleModule([input, box])).toBe("model");
  expect(soleModule([input, box, { ...box, id: "head" }])).toBeUndefined();
  expect(soleModule([input, { ...box, is_layer: true }])).toBeUndefined();
  expect(soleModule([input, { ...box, open: true }])).toBeUndefined();
});
