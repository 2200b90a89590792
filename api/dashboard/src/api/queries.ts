// Requests that several pages make.
import { useQuery } from "@tanstack/react-query";
import { FIXED, REFRESH } from "./cache";
import { api, http, type VersionPath } from "./client";
import { allPages, LARGEST_PAGE } from "./pages";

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
    ...FIXED,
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
      state.data?.items.some(({ status }) => isUnfinished(status)) ? REFRESH.often : REFRESH.seldom,
  });
}

export const useWorkers = () =>
  api.useQuery("get", "/api/v1/workers", {}, { refetchInterval: REFRESH.often });

export const isUnfinished = (status: string) => status === "queued" || status === "running";
