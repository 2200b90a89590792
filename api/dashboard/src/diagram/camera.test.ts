import { expect, test } from "vitest";
import { follow, inSight, showStart } from "./camera";
import type { Box, Layout } from "./types";

const frame = { width: 800, height: 600 };
const box = (id: string, x: number, y: number, more = {}) =>
  ({ id, parent: null, form: "box", x, y, width: 180, height: 44, ...more }) as Box;
const layout = (width: number, boxes: Box[]): Layout => ({ boxes, wires: [], width, height: 9000 });
const column = (ids: number[], top = 0) =>
  layout(
    300,
    ids.map((id, row) => box(`${id}`, 60, top + 100 * row)),
  );

test("a wide graph starts at its first box", () => {
  const first = box("x", 20, 20);
  expect(inSight(first, showStart(layout(6000, [first]), frame), frame)).toBe(true);
});

test("the box in the middle stays there when those above it go", () => {
  const ids = [...Array(40).keys()];
  const viewport = { x: 250, y: 300 - 3000, zoom: 1 };
  const next = follow(column(ids), column(ids.slice(10)), undefined, viewport, frame);
  expect(next).toEqual({ ...viewport, y: 300 - 2000 });
});

test("a box that opens into a very wide group leads to its first member", () => {
  const member = box("a", 40, 160, { parent: "0" });
  const after = layout(6000, [
    box("0", 0, 100, { form: "group", width: 6000, height: 8000 }),
    member,
  ]);
  const next = follow(column([0], 100), after, undefined, { x: 250, y: 0, zoom: 1 }, frame);
  expect(inSight(member, next, frame)).toBe(true);
});
