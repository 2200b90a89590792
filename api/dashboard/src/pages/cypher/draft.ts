import { parseObject } from "../../lib/json";

/** A query as it is typed, and as the address and the history keep it. */
export interface Draft {
  query: string;
  parameters: string;
  model: string;
}

export const draftOf = (params: URLSearchParams): Draft => ({
  query: params.get("query") ?? "",
  parameters: params.get("parameters") ?? "",
  model: params.get("model") ?? "",
});

export const requestOf = ({ query, parameters, model }: Draft) => ({
  query,
  parameters: parseObject("Parameters", parameters),
  model: model || null,
});

export const sameDraft = (a: Draft, b: Draft) =>
  a.query === b.query && a.parameters === b.parameters && a.model === b.model;

export const lacksModel = ({ query, parameters, model }: Draft) =>
  !model && /\$graph\b/.test(query) && !parameters.includes('"graph"');
