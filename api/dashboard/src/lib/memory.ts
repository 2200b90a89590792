// Questions about memory as they are typed, and their answers in words.
import type { Schema } from "../api/client";
import { binaryBytes, bytes, whole } from "./format";

type Basis = Schema<"MemoryAnswer">["basis"];

export const OPTIMIZERS = {
  adamw: "AdamW",
  adamw_fused: "AdamW, fused",
  adamw_8bit: "AdamW, 8-bit",
  sgd: "SGD",
};

export const BASES: Record<Basis, string> = {
  measured: "this size ran",
  interpolated: "interpolated",
  extrapolated: "extrapolated",
  upper_bound: "upper bound",
};

/** An upper bound that is too large does not show that the step is. */
export const fitInWords = (fits: boolean, basis: Basis) =>
  fits ? "yes" : basis === "upper_bound" ? "not known" : "no";

/** The batches that ran at each length. */
export function sizesByLength(sizes: Schema<"MeasuredSize">[]) {
  const lengths = [...new Set(sizes.map(({ length }) => length))].sort(
    (a, b) => (a ?? 0) - (b ?? 0),
  );
  return Object.fromEntries(
    lengths.map((length) => {
      const batches = sizes.flatMap((size) => (size.length === length ? (size.batch ?? []) : []));
      return [
        length === null ? "Ran" : `Length ${whole(length)}`,
        batches.length ? `batch ${batches.sort((a, b) => a - b).join(", ")}` : "as in the example",
      ];
    }),
  );
}

/** A typed size. Left empty, it is the example's. */
export function sizeOf(label: string, typed: string) {
  if (!typed.trim()) return undefined;
  const digits = typed.replace(/[\s_]|,(?=\d{3}\b)/g, "");
  if (!/^\d+$/.test(digits) || Number(digits) < 1)
    throw new Error(`${label} must be a whole number, 1 or more.`);
  return Number(digits);
}

/** A typed amount of memory. Nobody means 24 bytes by `24`, so it needs a unit. */
export function amountOf(typed: string) {
  const amount = typed.trim();
  if (/^[\d.,]+$/.test(amount))
    throw new Error(`Give “Fits in” a unit, as in ${amount}GiB or ${amount}GB.`);
  return amount || undefined;
}

/** Round amounts, in that kind of unit, from nothing to `most` or just past it. */
export function memoryTicks(most: number, isBinary: boolean) {
  const base = isBinary ? 1024 : 1000;
  const unit = base ** Math.floor(Math.log(Math.max(most, 1)) / Math.log(base));
  const steps = [0.25, 0.5, 1, 2, 5, 10, 25, 50, 100, 250].map((step) => step * unit);
  const step = steps.find((each) => 5 * each >= most) ?? most;
  return Array.from({ length: Math.ceil(most / step) + 1 }, (_, count) => count * step);
}

/** Figures are in GiB beside an amount in GiB, and else in GB. */
export const formatLike = (amount: string) => (/[kmgt]ib?\s*$/i.test(amount) ? binaryBytes : bytes);
