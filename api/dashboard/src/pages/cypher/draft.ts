import { usesGraph } from "../../lib/cypher";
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
  !model && usesGraph(query) && !/"graph"\s*:/.test(parameters);

/** Edits that have not been run, and the query in the address that they were typed over. */
export interface Unrun {
  draft: Draft;
  over: Draft;
}

/** What the editor starts with at an address. Edits to another query make way for it. */
export function resume(unrun: Unrun | undefined, sent: Draft) {
  if (!unrun || (sent.query && !sameDraft(unrun.over, sent))) return undefined;
  return { ...unrun.draft, model: unrun.draft.model || sent.model };
}
