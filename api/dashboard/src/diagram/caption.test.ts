import { expect, test } from "vitest";
import { withCaption } from "./caption";
import type { Picture } from "./types";

test("the legend and the notes wrap, and stay within the picture", () => {
  const note = "Not drawn: 185 nodes. Close a module to make room, or else look at fewer of them.";
  const legend = { Convolution: "a", "Linear, embedding": "b", Normalisation: "c" };
  const picture = {
    layout: { width: 200, height: 500 },
    legend,
    notes: [note],
  } as unknown as Picture;
  const { items, width, height } = withCaption(picture, (text) => 10 * text.length);
  expect(items.map(({ text }) => text).join(" ")).toBe([...Object.keys(legend), note].join(" "));
  for (const { text, x, y } of items) {
    expect(x + 10 * text.length).toBeLessThan(width);
    expect(y).toBeGreaterThanOrEqual(500);
    expect(y + 20).toBeLessThan(height);
  }
});
