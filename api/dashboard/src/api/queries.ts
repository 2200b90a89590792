// Requests that several pages make.
import { useQuery } from "@tanstack/react-query";
import { api, http, type VersionPath } from "./client";
import { allPages, LARGEST_PAGE } from "./pages";

/** How often a page that stays open asks again, in milliseconds. */
export const REFRESH = { live: 1000, often: 3000, seldom: 15_000, rarely: 60_000 };

export function useTree(path: VersionPath, enabled = true) {
  return useQuery({
    queryKey: ["tree", path],
    queryFn: () =>
      allPages((cursor) =>
        http.GET("/api/v1/models/{name}/versions/{version}/tree", {
          params: { path, query: { cursor, limit: LARGEST_PAGE } },
        }),
      ),
    enabled,
  });
}

export function useVersions(name: string) {
  return useQuery({
    queryKey: ["versions", name],
    queryFn: () =>
      allPages((cursor) =>
        http.GET("/api/v1/models/{name}/versions", {
          params: { path: { name }, query: { cursor, limit: LARGEST_PAGE, archived: true } },
        }),
      ),
    select: ({ items }) => items,
    enabled: name !== "",
    refetchInterval: ({ state }) =>
      state.data?.items.some(({ status }) => isUnfinished(status)) && REFRESH.often,
  });
}

export const useWorkers = () =>
  api.useQuery("get", "/api/v1/workers", {}, { refetchInterval: REFRESH.often });

export const isUnfinished = (status: string) => status === "queued" || status === "running";
