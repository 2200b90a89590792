import { expect, test } from "vitest";
import { lockout } from "./teams";

const member = { team: "vision", can: { administer: false } };
const admin = { team: null, can: { administer: true } };

test.each([
  ["vision", "", member, "Only its creator"],
  ["vision", "", admin, "The team “vision”"],
  ["vision", "ads", admin, "The team “vision”"],
  ["", "ads", member, "You are not in “ads”"],
])("from %j to %j needs a confirmation", (before, after, person, words) =>
  expect(lockout(before, after, person)).toContain(words),
);

test.each([
  ["vision", "vision", member],
  ["", "vision", member],
  ["", "ads", admin],
  ["", "", member],
])("from %j to %j needs none", (before, after, person) =>
  expect(lockout(before, after, person)).toBeUndefined(),
);
