import { expect, test } from "vitest";
import { causeAndFrames, forScreen, problemText } from "./messages";

test.each([
  [
    "Give each as in --input 1x3x8, or return them.",
    "Give each as in `1x3x8` under Inputs, or return them.",
  ],
  ["Name the method to call with --method.", "Name the method to call under Method."],
  [
    "Trace it without weights: --device meta.",
    "Trace it without weights: Device “Without weights”.",
  ],
  ["There is no model 'a'. `catalog models` lists them.", "There is no model 'a'."],
  [
    "Start one with `catalog worker --device auto`, or submit with --device auto.",
    "Start one with `catalog worker --device auto`, or submit with Device “Automatic”.",
  ],
])("%s speaks of the screen", (message, shown) => expect(forScreen(message)).toBe(shown));

test("no header or route is named", () => {
  const detail = "This needs a token. Send `Authorization: Bearer TOKEN`.";
  expect(problemText(401, { detail })).toBe("You are signed out. Sign in again.");
  expect(problemText(404, { detail: "There is no route '/api/v1/queries/'." })).toMatch(
    "Nothing has that name",
  );
  expect(problemText(502, {})).toMatch("did not answer (502)");
});

test("the cause of a failure is parted from its traceback", () => {
  const frames = '  File "a.py", line 1, in f\n    g()\n  File "b.py", line 2, in g\n';
  const cause = "Building failed:\nKeyError: 1";
  expect(causeAndFrames(`Building failed:\n${frames}KeyError: 1`)).toEqual({ cause, frames });
  expect(causeAndFrames(cause)).toEqual({ cause, frames: "" });
});

test.each([
  [
    "tags.0: String should have at most 128 characters",
    "Each of the tags can have at most 128 characters.",
  ],
  [
    "method: String should match pattern '^[A-Z]\\w{0,127}$'",
    "Method has characters that it cannot hold.",
  ],
  [
    "git_commit: must be one line; days: Input should be less than or equal to 365",
    "Git commit must be one line. Days must be at most 365.",
  ],
  ["queue: 'a b' cannot name a queue", "Queue: 'a b' cannot name a queue."],
])("a validator's %s is put in words", (faults, shown) =>
  expect(problemText(422, { detail: `The request is not valid. ${faults}.` })).toBe(shown),
);
