import { INVARIANTS } from "../../lib/findings";
import { commaList } from "../../lib/format";
import { amountOf, sizeOf } from "../../lib/memory";
import { choice } from "../../lib/url";

export const FILTERS = [
  { key: "type", label: "Layer type", placeholder: "Conv2d" },
  { key: "setting", label: "Layer setting", placeholder: "kernel_size=7" },
  { key: "op", label: "Op", placeholder: "softmax" },
  { key: "chain", label: "Chain", placeholder: "Conv2d -> BatchNorm2d -> ReLU" },
  { key: "op_outside", label: "Any op but", placeholder: "linear, relu, add" },
  { key: "dtype", label: "Dtype", placeholder: "bfloat16" },
  { key: "team", label: "Team" },
  { key: "owner", label: "Owner" },
  { key: "tag", label: "Tags" },
  { key: "min_params", label: "Parameters from", placeholder: "10M" },
  { key: "max_params", label: "Parameters to", placeholder: "1.5B" },
  { key: "fits", label: "Fits in", placeholder: "24GiB" },
  { key: "batch", label: "Fits at batch" },
  { key: "length", label: "Fits at length" },
];

/** Filters that take one invariant. */
export const INVARIANT_FILTERS = { holds: "Invariant held", broken: "Invariant broken" };

const invariantsIn = (params: URLSearchParams, key: string) =>
  params.getAll(key).filter((name): name is keyof typeof INVARIANTS => name in INVARIANTS);

export const SORTS = ["updated", "name", "params", "flops", "layers"] as const;
export type Sort = (typeof SORTS)[number];

/** Names start from A, and everything else from its greatest. */
export function sortOf(params: URLSearchParams) {
  const sort = choice(params, "sort", SORTS);
  return { sort, desc: params.has("desc") ? params.get("desc") === "true" : sort !== "name" };
}

function parameterCount(typed: string | undefined) {
  if (!typed) return undefined;
  const [, digits, suffix = ""] =
    /^(\d+\.?\d*)\s*([KMBT]?)$/.exec(typed.toUpperCase().replaceAll(",", "")) ?? [];
  if (!digits)
    throw new Error(`"${typed}" is not a number of parameters. Write 25000, 10M or 1.5B.`);
  return Math.round(Number(digits) * 1000 ** ["", "K", "M", "B", "T"].indexOf(suffix));
}

export const SWITCHES = {
  train: "Fits in training",
  archived: "Include archived",
  no_team: "Without a team",
};

export const isOn = (params: URLSearchParams, key: string) =>
  params.has(key) && !/^(false|0|no|off)$/i.test(params.get(key) ?? "");

const LISTS = ["type", "setting", "op", "op_outside", "dtype", "tag"];

/** What a filter's field shows. A key that the address repeats is one list. */
export const fieldText = (params: URLSearchParams, key: string) =>
  LISTS.includes(key) ? params.getAll(key).join(", ") : (params.get(key) ?? "");

/** Split at each comma that is outside brackets and quotes, and comes before no number. */
function settingList(typed: string) {
  const settings = [""];
  let depth = 0;
  for (const token of typed.match(/"[^"]*"|'[^']*'|,\s*-?\d|./gs) ?? []) {
    if ("([{".includes(token)) depth++;
    if (")]}".includes(token)) depth--;
    if (token === "," && depth === 0) settings.push("");
    else settings[settings.length - 1] += token;
  }
  return settings.map((setting) => setting.trim()).filter(Boolean);
}

/** The search that an address stands for. */
export function searchOf(params: URLSearchParams) {
  const get = (key: string) => params.get(key)?.trim() || undefined;
  return {
    q: get("q"),
    type: commaList(fieldText(params, "type")),
    setting: settingList(fieldText(params, "setting")),
    op: commaList(fieldText(params, "op")),
    op_outside: commaList(fieldText(params, "op_outside")),
    dtype: commaList(fieldText(params, "dtype")),
    fits: amountOf(get("fits") ?? ""),
    batch: sizeOf("The batch", get("batch") ?? ""),
    length: sizeOf("The length", get("length") ?? ""),
    train: isOn(params, "train"),
    chain: get("chain"),
    team: get("team"),
    owner: get("owner"),
    tag: commaList(fieldText(params, "tag")),
    min_params: parameterCount(get("min_params")),
    max_params: parameterCount(get("max_params")),
    holds: invariantsIn(params, "holds"),
    broken: invariantsIn(params, "broken"),
    archived: isOn(params, "archived"),
    no_team: isOn(params, "no_team"),
    ...sortOf(params),
  };
}
