import { expect, test } from "vitest";
import { toJson } from "../../lib/json";
import { changesOf, formOf } from "./notes";

const notes = { description: "One\r\ntwo\n", tags: ["a, b", "c"], archived: false, team: "vision" };

test("a description reads as its untouched field does", () => {
  expect(formOf(notes).description).toBe("One\ntwo\n");
});

test("the request holds the touched fields alone, and an emptied team clears it", () => {
  expect(toJson(changesOf({ team: " " }, notes))).toBe('{"team":null}');
  expect(toJson(changesOf({ archived: true }, notes))).toBe('{"archived":true}');
});

test("a tag with a comma outlives an edit of the others", () => {
  expect(changesOf({ tags: "a, b, d" }, notes).tags).toEqual(["a, b", "d"]);
});
