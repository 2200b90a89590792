import { expect, test } from "vitest";
import { numberOf, parseAnswer, parseObject, toJson } from "./json";

test.each(["2.0", "1e6", "-0.0", "9007199254740993", "0.1", "7", '[1.0,{"a":1.50}]'])(
  "%s is sent as it was typed",
  (value) => expect(toJson(parseObject("Parameters", `{"x": ${value}}`))).toBe(`{"x":${value}}`),
);

test.each(["[1]", "2.0", "null", "{", '"text"'])("%s is refused, by its field's name", (typed) =>
  expect(() => parseObject("Arguments", typed)).toThrow("Arguments must be a JSON object"),
);

test("an answer's own figures are numbers, and users' values keep their digits", () => {
  const text = '{"seconds":2.0,"items":[{"flops":1e+20,"rows":[[2.0,9007199254740993]]}]}';
  const answer = parseAnswer(text) as { seconds: number; items: { flops: number; rows: [] }[] };
  expect([answer.seconds, answer.items[0]?.flops]).toEqual([2, 1e20]);
  expect(toJson(answer.items[0]?.rows)).toBe("[[2.0,9007199254740993]]");
});

test("a map that looks like a number is a map", () => {
  const { x } = parseObject("Parameters", '{"x": {"isLosslessNumber": true, "value": "1"}}');
  expect(numberOf(x)).toBeUndefined();
  expect(toJson(x)).toBe('{"isLosslessNumber":true,"value":"1"}');
});
