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
export const whole = (value: Amount) => (value == null ? NONE : value.toLocaleString("en"));

export const plural = (amount: number, noun: string) =>
  `${whole(amount)} ${noun}${amount === 1 ? "" : "s"}`;

export const shape = (sizes: (number | null)[]) =>
  sizes.length ? sizes.map((size) => size ?? "?").join("×") : "scalar";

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
