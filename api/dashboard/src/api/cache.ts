import { MutationCache, QueryCache, QueryClient } from "@tanstack/react-query";
import { api, ApiError, type Schema } from "./client";

export const sessionQuery = api.queryOptions("get", "/api/v1/session");

/** A token that was revoked leads back to the sign-in page. */
function onError(error: Error) {
  if (
    error instanceof ApiError &&
    error.status === 401 &&
    cache.getQueryData<Schema<"Session">>(sessionQuery.queryKey)?.identity
  ) {
    void cache.resetQueries({ queryKey: sessionQuery.queryKey });
  }
}

export const cache: QueryClient = new QueryClient({
  queryCache: new QueryCache({ onError }),
  mutationCache: new MutationCache({
    onError,
    // Any change may show on any page, so all that is in sight is fetched again.
    onSuccess: (_data, _variables, _result, mutation) => {
      if (mutation.meta?.refetch !== false) void cache.invalidateQueries();
    },
  }),
  defaultOptions: {
    // A catalog on this machine answers whether or not the browser is online.
    mutations: { networkMode: "always" },
    queries: {
      networkMode: "always",
      retry: (failures, error) =>
        failures < 2 && error instanceof ApiError && [0, 429, 503].includes(error.status),
    },
  },
});
