// JSON whose numbers keep their type and digits. `JSON.parse` turns 2.0 into 2, which Python and
// Cypher read as an integer, and rounds integers past 2⁵³.
import { isLosslessNumber, LosslessNumber, parse, stringify } from "lossless-json";

// The fields of the API's answers that hold users' values of any type.
const UNTYPED = new Set([
  "all_arguments",
  "arguments",
  "changes",
  "config",
  "parameters",
  "rows",
  "run",
  "settings",
]);

/** A number that JavaScript would write differently stays a LosslessNumber. */
export const parseJson = (text: string) =>
  parse(text, null, (digits) =>
    String(Number(digits)) === digits ? Number(digits) : new LosslessNumber(digits),
  );

export const toJson = (value: unknown, indent?: number) =>
  stringify(value, undefined, indent) ?? "null";

/** Parse an answer of the API. Where its schema says `number`, that is what the field holds. */
export const parseAnswer = (text: string) => withPlainNumbers(parseJson(text));

function withPlainNumbers(value: unknown): unknown {
  if (isLosslessNumber(value)) return Number(value.value);
  if (Array.isArray(value)) return value.map(withPlainNumbers);
  if (typeof value !== "object" || value === null) return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, item]) => [
      key,
      UNTYPED.has(key) && !isLosslessNumber(item) ? item : withPlainNumbers(item),
    ]),
  );
}

/** The nearest JavaScript number, or undefined for a value that is no number. */
export function numberOf(value: unknown) {
  if (isLosslessNumber(value)) return Number(value.value);
  return typeof value === "number" ? value : undefined;
}

/** Read a JSON object typed into the field called `label`. */
export function parseObject(label: string, typed: string): Record<string, unknown> {
  let value: unknown;
  try {
    value = parseJson(typed.trim() || "{}");
  } catch {
    value = null;
  }
  if (!value || Object.getPrototypeOf(value) !== Object.prototype)
    throw new Error(`${label} must be a JSON object, such as {"name": 10}.`);
  return value as Record<string, unknown>;
}
