// The one policy for reads. What is in sight is fetched again every 15 seconds, when the window
// regains focus, and after any write from any tab. A query departs from that only by `REFRESH` or
// `FIXED`. `Loaded` dims whatever is not known to be current.
import { MutationCache, QueryCache, QueryClient } from "@tanstack/react-query";
import { ApiError, isGone } from "./client";
import { sessionQuery } from "./session";

/** Values for `refetchInterval`, in milliseconds. */
export const REFRESH = { live: 1000, often: 3000, seldom: 15_000, rarely: 60_000 };

/** For what cannot change, such as the graph of a version that is given by number. */
export const FIXED = { staleTime: "static", refetchInterval: false } as const;

export const VERSION_ROUTE = "/api/v1/models/{name}/versions/{version}";

/** A session that has ended leads back to the sign-in page. */
function onError(error: Error) {
  const isSignedOut = error instanceof ApiError && error.status === 401;
  if (isSignedOut && cache.getQueryData(sessionQuery.queryKey)?.identity)
    void cache.resetQueries({ queryKey: sessionQuery.queryKey });
}

function onReadError(error: Error, { queryKey }: { queryKey: readonly unknown[] }) {
  onError(error);
  // If a whole version has gone, its page says so once, in place of each of its parts.
  if (isGone(error) && queryKey[1] !== VERSION_ROUTE)
    void cache.invalidateQueries({ queryKey: ["get", VERSION_ROUTE] });
}

const writes = new BroadcastChannel("torch-catalog.writes");
writes.onmessage = () => void cache.invalidateQueries();

export const cache: QueryClient = new QueryClient({
  queryCache: new QueryCache({ onError: onReadError }),
  mutationCache: new MutationCache({
    onError,
    // A write that was refused counts too: the usual cause is that the page was out of date.
    onSettled: (_data, _error, _variables, _result, mutation) => {
      writes.postMessage(null);
      const refetchType = mutation.meta?.refetch === false ? "none" : "active";
      void cache.invalidateQueries({ refetchType });
    },
  }),
  defaultOptions: {
    // A catalog on this machine answers whether or not the browser is online.
    mutations: { networkMode: "always" },
    queries: {
      networkMode: "always",
      // A request that was refused, as for an unknown name, is not repeated unasked.
      refetchInterval: ({ state }) =>
        (state.data !== undefined || isPassing(state.error)) && REFRESH.seldom,
      retry: (failures, error) => failures < 2 && isPassing(error),
    },
  },
});

function isPassing(error: unknown) {
  return error instanceof ApiError && [0, 429, 502, 503].includes(error.status);
}
