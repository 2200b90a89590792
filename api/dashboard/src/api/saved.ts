// Saved Cypher queries.
import { useQuery } from "@tanstack/react-query";
import { usesGraph } from "../lib/cypher";
import { toJson } from "../lib/json";
import { link } from "../lib/url";
import { http, type Schema } from "./client";
import { allPages, LARGEST_PAGE } from "./pages";
import { useWrite } from "./writes";

export type SavedQuery = Schema<"SavedQuery">;

export function useSavedQueries() {
  return useQuery({
    queryKey: ["saved queries"],
    queryFn: () =>
      allPages((cursor) =>
        http.GET("/api/v1/queries", {
          params: { query: { cursor, limit: LARGEST_PAGE } },
        }),
      ),
    select: ({ items }) => items,
  });
}

/** It uses `$graph`, and was saved without a model to run on. */
export const needsModel = ({ query, parameters, model }: SavedQuery) =>
  usesGraph(query) && !model && !("graph" in parameters);

export const usePin = (saved: SavedQuery) =>
  useWrite(async () => {
    if (!saved.pinned && needsModel(saved))
      throw new Error("This query is about one model. Open it, pick one, and update it first.");
    const params = { path: { name: saved.name } };
    await http.PATCH("/api/v1/queries/{name}", { params, body: { pinned: !saved.pinned } });
  });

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
