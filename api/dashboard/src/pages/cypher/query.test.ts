import { expect, test } from "vitest";
import { isBlank, isExplain, splitError } from "../../lib/cypher";
import { conflictsOf, UNTOUCHED } from "../../lib/drafts";
import {
  asSaved,
  lacksModel,
  NO_QUERY,
  requestOf,
  resume,
  withEditorText,
  type QueryForm,
} from "./query";

const draft = (query: string, parameters = "") => ({ query, parameters, model: "" });

test.each([
  ["MATCH (m {graph: $graph}) RETURN m", true],
  ["// uses no $graph\nRETURN 1", false],
  ['/* $graph\n */ RETURN \'$graph\', "it\\"s $graph", $graphs', false],
  ["RETURN 'http://a', $graph", true],
])("%s needs a model: %s", (query, needs) => expect(lacksModel(draft(query))).toBe(needs));

test("a parameter called graph stands for a model, and a value does not", () => {
  expect(lacksModel(draft("RETURN $graph", '{"graph": "id"}'))).toBe(false);
  expect(lacksModel(draft("RETURN $graph", '{"kind": "graph"}'))).toBe(true);
});

test("EXPLAIN is known only at the start", () => {
  const queries = [
    "// plan\n explain RETURN 1",
    "CYPHER 5 EXPLAIN RETURN 1",
    "RETURN 1 AS explain",
  ];
  expect(queries.map(isExplain)).toEqual([true, true, false]);
});

test("unrun edits come back, unless the address holds another query", () => {
  const unrun = { changes: draft("RETURN 12"), base: draft("RETURN 1") };
  const resumed = ["", "RETURN 1", "RETURN 3"].map((query) => resume(unrun, draft(query)).query);
  expect(resumed).toEqual(["RETURN 12", "RETURN 12", "RETURN 3"]);
});

test("an error's caret stays under its place in a long line", () => {
  const { words, pointed } = splitError(`Invalid input\n${"a".repeat(200)}!b\n${" ".repeat(200)}^`);
  const [line = "", caret = ""] = pointed?.split("\n") ?? [];
  expect([words, line[caret.indexOf("^")], caret.length]).toEqual(["Invalid input", "!", 29]);
  expect(splitError("No such label")).toEqual({ words: "No such label" });
});

test("comments and semicolons are no query, and a string is one", () => {
  expect([" \n;", "// a\n/* b */", "'a'"].map(isBlank)).toEqual([true, true, false]);
});

test("a model is kept only by a query that uses it", () => {
  const models = ["RETURN 1", "RETURN $graph"].map(
    (query) => requestOf({ ...draft(query), model: "m" }).model,
  );
  expect(models).toEqual([null, "m"]);
});

test("an update holds what was typed since the query was opened, and no more", () => {
  const opened = draft("RETURN $a", '{"a":1.0}');
  const theirs = { ...opened, query: "RETURN 2" } as QueryForm;
  const untouched = withEditorText(UNTOUCHED, asSaved(draft("RETURN $a", '{ "a": 1.0 }')), opened);
  expect(untouched.changes).toEqual({});

  const mine = { ...opened, query: "RETURN 3" };
  expect(conflictsOf(withEditorText(UNTOUCHED, mine, opened), theirs)).toEqual(["query"]);
  // With no record of what was opened, as from someone's link, the user must choose.
  expect(conflictsOf(withEditorText(UNTOUCHED, mine, NO_QUERY), theirs)).toEqual(["query"]);
});
