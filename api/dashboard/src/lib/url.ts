import { createContext, use } from "react";
import { createSearchParams, useSearchParams } from "react-router";

export type UrlValues = Record<string, string | string[] | number | null | undefined>;

/** Reads the query string as it is now. A router that keeps it out of the address has its own. */
export const CurrentSearch = createContext(() => location.search);

/** The query string, and a way to change some of it. An empty value removes its key. */
export function useUrl() {
  const [params, setParams] = useSearchParams();
  const search = use(CurrentSearch);
  function update(values: UrlValues, { replace = false } = {}) {
    // `params` lags while a navigation renders, and two quick changes must both count.
    setParams(merged(new URLSearchParams(search()), values), { replace });
  }
  return [params, update] as const;
}

function merged(params: URLSearchParams, values: UrlValues) {
  for (const [key, value] of Object.entries(values)) {
    params.delete(key);
    for (const item of [value].flat()) if (item || item === 0) params.append(key, String(item));
  }
  return params;
}

/** The value of `key` if it is among `choices`, else the first of them. */
export function choice<const T extends string>(
  params: URLSearchParams,
  key: string,
  choices: readonly [T, ...T[]],
): T {
  return choices.find((value) => value === params.get(key)) ?? choices[0];
}

export function link(path: string, values: UrlValues = {}) {
  const query = merged(createSearchParams(), values).toString();
  return query ? `${path}?${query}` : path;
}

export const modelLink = (name: string, values?: UrlValues) => link(`/models/${name}`, values);

/** The graph, at a `layer` or an `op` if one is given. */
export const graphLink = (name: string, version: string | number, values?: UrlValues) =>
  link(`/models/${name}/${version}`, values);
