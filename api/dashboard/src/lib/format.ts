import { toJson } from "./json";

const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

function scaled(value: number, units: string[]): string {
  const size = Math.abs(value);
  if (size && (size < 1e-3 || size >= 1000 ** units.length))
    return Number(value.toPrecision(3)).toExponential() + units[0];
  // Rounding comes first, so that 999,999 is 1M and not 1,000K.
  let rest = Number(value.toPrecision(3));
  let unit = 0;
  for (; Math.abs(rest) >= 1000 && unit < units.length - 1; unit++) rest /= 1000;
  return threeDigits.format(rest) + units[unit];
}

type Amount = number | null | undefined;
export const NONE = "–";

export const count = (value: Amount) =>
  value == null ? NONE : scaled(value, ["", "K", "M", "B", "T"]);
/** A total that leaves out `uncounted` ops is a lower bound, and is marked as one. */
export function flops(value: Amount, uncounted?: Amount | boolean) {
  if (value == null) return NONE;
  if (uncounted && !value) return "unknown";
  return (uncounted ? "≥ " : "") + scaled(value, ["", "K", "M", "G", "T", "P", "E"]);
}
export const flopsInWords = (value: number, uncounted: Amount) =>
  flops(value, uncounted) + (uncounted ? ` (${plural(uncounted, "op")} not counted)` : "");
export const bytes = (value: Amount) =>
  value == null ? NONE : scaled(value, [" B", " kB", " MB", " GB", " TB"]);
/** In powers of 1,024, to stand beside an amount that the user gave that way. */
export function binaryBytes(value: Amount) {
  if (value == null) return NONE;
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = units.findLastIndex((_, power) => power === 0 || value >= 1024 ** power);
  return `${threeDigits.format(value / 1024 ** power)} ${units[power]}`;
}
export const whole = (value: Amount) => (value == null ? NONE : value.toLocaleString("en"));

export const plural = (amount: number, noun: string) =>
  `${whole(amount)} ${noun}${amount === 1 ? "" : "s"}`;

export const shape = (sizes: (number | string | null)[]) =>
  sizes.length ? sizes.map((size) => size ?? "?").join("×") : "scalar";

/** `batch×length×4096`. Where it is not known what a size follows, the example's is marked: `16?`. */
export function symbolicShape(
  example: (number | null)[],
  symbolic?: (number | string | null)[] | null,
) {
  const size = (each: number | string | null, dim: number) =>
    each === null ? `${example[dim] ?? ""}?` : /\W/.test(String(each)) ? `(${each})` : each;
  return shape(symbolic?.map(size) ?? example);
}

export const moduleName = (path: string) => path || "(root)";

/** Any JSON value as text. */
export const text = (value: unknown) => (typeof value === "string" ? value : toJson(value));

export const shorten = (words: string, length: number) =>
  words.length > length ? `${words.slice(0, length - 1)}…` : words;

export const commaList = (typed: string) =>
  typed
    .split(",")
    .map((part) => part.trim())
    .filter(Boolean);

export function duration(seconds: Amount) {
  if (seconds == null) return NONE;
  const rounded = Number(seconds.toPrecision(3));
  const [scale, unit] = rounded >= 1 ? [1, "s"] : rounded >= 1e-3 ? [1e3, "ms"] : [1e6, "µs"];
  return `${Number((rounded * scale).toPrecision(3))} ${unit}`;
}
