import { expect, test } from "vitest";
import { searchOf } from "./query";

const search = (address: string) => searchOf(new URLSearchParams(address));

test.each([
  ["kernel_size=7, stride=2", ["kernel_size=7", "stride=2"]],
  ["kernel_size=(7, 7),bias", ["kernel_size=(7, 7)", "bias"]],
  ["kernel_size=1,7, stride=2,", ["kernel_size=1,7", "stride=2"]],
  ["size=[None, 3], name='a, b'", ["size=[None, 3]", "name='a, b'"]],
])("the settings %s", (typed, settings) => {
  expect(search(`setting=${typed}`).setting).toEqual(settings);
});

test("every value of a repeated key counts", () => {
  expect(search("tag=a&tag=b,c&type=A&type=B&setting=x=1&setting=y")).toMatchObject({
    tag: ["a", "b", "c"],
    type: ["A", "B"],
    setting: ["x=1", "y"],
  });
});

test("a switch is read by its value", () => {
  const read = ["", "archived=false", "archived=0", "archived=true", "archived"].map(search);
  expect(read.map(({ archived }) => archived)).toEqual([false, false, false, true, true]);
});
