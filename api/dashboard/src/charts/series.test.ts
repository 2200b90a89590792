import { expect, test } from "vitest";
import { markerOf, withNewNames } from "./series";

test("a team keeps its place when another comes, goes or grows", () => {
  const first = withNewNames([], ["vision", "speech", "speech"]);
  expect(withNewNames(first, ["vision", "ads", "vision"])).toEqual(["speech", "vision", "ads"]);
});

test("fifty series have fifty markers", () => {
  const markers = Array.from({ length: 50 }, (_, place) => JSON.stringify(markerOf(place)));
  expect(new Set(markers).size).toBe(50);
});
