import { api, type Schema, type VersionPath } from "../../api/client";
import { NONE } from "../../lib/format";

export const useProfiles = (path: VersionPath) =>
  api.useQuery("get", "/api/v1/models/{name}/versions/{version}/profiles", { params: { path } });

/** Fetched once for each profile, since it has a row for every op. */
export function useCosts(path: VersionPath, profile: Schema<"StoredProfile"> | undefined) {
  return api.useQuery(
    "get",
    "/api/v1/models/{name}/versions/{version}/costs",
    { params: { path, query: { device: profile?.device } }, made: profile?.created_at },
    { enabled: profile !== undefined, staleTime: "static", refetchInterval: false },
  );
}

export function duration(seconds: number | null | undefined) {
  if (seconds == null) return NONE;
  const rounded = Number(seconds.toPrecision(3));
  const [scale, unit] = rounded >= 1 ? [1, "s"] : rounded >= 1e-3 ? [1e3, "ms"] : [1e6, "µs"];
  return `${Number((rounded * scale).toPrecision(3))} ${unit}`;
}
