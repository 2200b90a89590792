// Requests that several pages make.
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { FIXED, REFRESH, VERSION_ROUTE } from "./cache";
import { api, http, isGone, type VersionPath } from "./client";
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

export function useFindings(path: VersionPath, enabled = true) {
  return useQuery({
    queryKey: ["findings", path],
    queryFn: () =>
      allPages((cursor) =>
        http.GET("/api/v1/models/{name}/versions/{version}/findings", {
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

export const isNumber = (version: string) => /^\d+$/.test(version);

/** The version that a number, `latest` or an alias means now. Names are followed as they move. */
export function useVersion(path: VersionPath, { enabled = true, keepsLast = false } = {}) {
  return api.useQuery(
    "get",
    VERSION_ROUTE,
    { params: { path } },
    {
      enabled,
      placeholderData: keepsLast ? keepPreviousData : undefined,
      ...(!isNumber(path.version) && { refetchInterval: REFRESH.often }),
    },
  );
}

/** The same path by number, under which a graph never changes. A deleted version has none. */
export function useNumbered(path: VersionPath) {
  const query = useVersion(path, { enabled: path.name !== "" });
  const version = isNumber(path.version) ? path.version : query.data?.number.toString();
  const exists = version !== undefined && !isGone(query.error);
  return { query, path: exists ? { name: path.name, version } : undefined };
}
