// Saved Cypher queries.
import { useQuery } from "@tanstack/react-query";
import { toJson } from "../lib/json";
import { link } from "../lib/url";
import { api, http, type Schema } from "./client";
import { allPages, LARGEST_PAGE } from "./pages";

export type SavedQuery = Schema<"SavedQuery">;

export function useSavedQueries() {
  return useQuery({
    queryKey: ["saved queries"],
    queryFn: () =>
      allPages((cursor) =>
        http.GET("/api/v1/queries", { params: { query: { cursor, limit: LARGEST_PAGE } } }),
      ),
    select: ({ items }) => items,
  });
}

export function usePin({ name, pinned }: SavedQuery) {
  const change = api.useMutation("patch", "/api/v1/queries/{name}");
  return {
    error: change.error,
    toggle: () => change.mutate({ params: { path: { name } }, body: { pinned: !pinned } }),
  };
}

interface Opened extends Partial<Pick<SavedQuery, "name" | "parameters" | "model" | "display">> {
  query: string;
}

/** A link that opens a query in the editor, and runs it. */
export function editorLink({ name, query, parameters = {}, model, display }: Opened) {
  return link("/cypher", {
    saved: name,
    query,
    model,
    display,
    parameters: Object.keys(parameters).length ? toJson(parameters) : null,
  });
}
