import { commaList } from "../../lib/format";
import { choice } from "../../lib/url";

export const FILTERS = [
  { key: "type", label: "Layer type", placeholder: "Conv2d" },
  { key: "setting", label: "Layer setting", placeholder: "kernel_size=7" },
  { key: "op", label: "Op", placeholder: "softmax" },
  { key: "chain", label: "Chain", placeholder: "Conv2d -> BatchNorm2d -> ReLU" },
  { key: "team", label: "Team" },
  { key: "owner", label: "Owner" },
  { key: "tag", label: "Tags" },
  { key: "min_params", label: "Parameters from", placeholder: "10M" },
  { key: "max_params", label: "Parameters to", placeholder: "1.5B" },
];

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

/** The search that an address stands for. */
export function searchOf(params: URLSearchParams) {
  const get = (key: string) => params.get(key)?.trim() || undefined;
  return {
    q: get("q"),
    type: commaList(get("type") ?? ""),
    setting: params.getAll("setting").filter((setting) => setting.trim()),
    op: commaList(get("op") ?? ""),
    chain: get("chain"),
    team: get("team"),
    owner: get("owner"),
    tag: commaList(get("tag") ?? ""),
    min_params: parameterCount(get("min_params")),
    max_params: parameterCount(get("max_params")),
    archived: params.has("archived"),
    ...sortOf(params),
  };
}
