// A query as it is typed, run and saved.
import type { SavedQuery } from "../../api/saved";
import { usesGraph } from "../../lib/cypher";
import { edited, type Draft } from "../../lib/drafts";
import { parseObject, toJson } from "../../lib/json";

/** As the editor, the address and the history keep it. */
export interface Query {
  query: string;
  parameters: string;
  model: string;
}

export const NO_QUERY: Query = { query: "", parameters: "", model: "" };

export const queryOf = (params: URLSearchParams): Query => ({
  query: params.get("query") ?? "",
  parameters: params.get("parameters") ?? "",
  model: params.get("model") ?? "",
});

export const requestOf = ({ query, parameters, model }: Query) => ({
  query,
  parameters: parseObject("Parameters", parameters),
  // A model that the query does not use would only break it, on the day that it is deleted.
  model: (usesGraph(query) && model) || null,
});

export const sameQuery = (a: Partial<Query>, b: Partial<Query>) =>
  a.query === b.query && a.parameters === b.parameters && a.model === b.model;

export const lacksModel = ({ query, parameters, model }: Query) =>
  !model && usesGraph(query) && !/"graph"\s*:/.test(parameters);

/** What the editor starts with at an address. Unrun edits to another query make way for it. */
export function resume({ changes, base }: Draft<Query>, sent: Query): Query {
  if (sent.query && !sameQuery(base, sent)) return sent;
  return { ...sent, ...changes, model: changes.model || sent.model };
}

export type QueryForm = Query & Pick<SavedQuery, "name" | "description" | "display" | "pinned">;

const parametersText = (values: object) => (Object.keys(values).length ? toJson(values) : "");

export function formOf(saved: SavedQuery): QueryForm {
  const { name, query, parameters, model, description, display, pinned } = saved;
  const typed = { query, parameters: parametersText(parameters), model: model ?? "" };
  return { ...asSaved(typed), name, description, display, pinned };
}

/** A typed query as it would read once saved, so that spaces in its JSON are no change. */
export function asSaved({ query, parameters, model }: Query): Query {
  const typed = { query, parameters, model: usesGraph(query) ? model : "" };
  try {
    return { ...typed, parameters: parametersText(requestOf(typed).parameters) };
  } catch {
    return typed;
  }
}

/** A saved query's draft, with the parts of the editor's text that differ from what was `opened`. */
export const withEditorText = (draft: Draft<QueryForm>, typed: Query, opened: Query) =>
  edited(draft, typed, opened as QueryForm);

export function toSave(form: QueryForm) {
  if (form.pinned && lacksModel(form))
    throw new Error("This query is about one model. Pick the model before you pin it.");
  const { description, display, pinned } = form;
  return { ...requestOf(form), description, display, pinned };
}
