import { expect, test } from "vitest";
import { errorsAt, invariantsOf, verdictOf, type Finding } from "./findings";

const finding = (kind: string, more = {}) =>
  ({ kind, severity: "error", op: null, module: "", ...more }) as Finding;
const answer = (items: Finding[], batch: boolean | null, causal: boolean | null) => ({
  items,
  invariants: { batch, causal, padding: null },
  untested: { padding: "It takes no mask." },
});

test("a note is no error, and a model that was not tested is not called good", () => {
  const note = finding("tied_weights", { severity: "note" });
  const answers = [
    answer([note], true, null),
    answer([], null, null),
    answer([finding("batch_leak"), note], false, null),
  ];
  expect(answers.map((each) => verdictOf(each).tone)).toEqual(["good", "accent", "bad"]);
  expect(answers.map(verdictOf).at(-1)?.words).toBe("1 error");
});

test("an encoder is not causal, and only a model that should be is broken", () => {
  const states = (items: Finding[]) =>
    invariantsOf(answer(items, true, false)).map(({ state }) => state);
  expect(states([])).toEqual(["held", "no", "not tested"]);
  expect(states([finding("future_leak")])).toEqual(["held", "broken", "not tested"]);
});

test("an error is marked on the closed box that holds its op or its module", () => {
  const errors = [finding("batch_leak", { op: 5 }), finding("no_gradient", { module: "a.b" })];
  const at = (path: string, spans: number[][], open = false) =>
    errorsAt({ kind: "module", path, members: [], spans, open }, errors).map(({ kind }) => kind);
  expect(at("a", [[0, 5]])).toEqual(["batch_leak", "no_gradient"]);
  expect(at("a", [[0, 5]], true)).toEqual([]);
  expect(at("a.b", [[0, 4]], true)).toEqual(["no_gradient"]);
  expect(
    at("a.bc", [
      [0, 4],
      [6, 9],
    ]),
  ).toEqual([]);
});
