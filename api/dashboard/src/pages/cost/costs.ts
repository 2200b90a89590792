import { FIXED } from "../../api/cache";
import { api, type Schema, type VersionPath } from "../../api/client";
import { useUrl } from "../../lib/url";

/** A version's profiles, and the one that the address asks for. */
export function useProfile(path: VersionPath, enabled = true) {
  const [params] = useUrl();
  const profiles = api.useQuery(
    "get",
    "/api/v1/models/{name}/versions/{version}/profiles",
    { params: { path } },
    { enabled },
  );
  const items = profiles.data?.items ?? [];
  return {
    profiles,
    profile: items.find(({ device }) => device === params.get("device")) ?? items[0],
  };
}

/** Fetched once for each profile, since it has a row for every op. */
export function useCosts(path: VersionPath, profile: Schema<"StoredProfile">) {
  return api.useQuery(
    "get",
    "/api/v1/models/{name}/versions/{version}/costs",
    { params: { path, query: { device: profile.device } }, made: profile.created_at },
    FIXED,
  );
}
