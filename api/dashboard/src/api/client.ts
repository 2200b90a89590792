import createFetchClient from "openapi-fetch";
import createHooks from "openapi-react-query";
import type { components, paths } from "./schema";

export type Schema<Name extends keyof components["schemas"]> = components["schemas"][Name];

export class ApiError extends Error {
  constructor(
    message: string,
    readonly status: number,
  ) {
    super(message);
  }
}

/** Every failure is thrown as an ApiError, with the problem document's words. */
export const http = createFetchClient<paths>({
  async fetch(request) {
    const response = await fetch(request).catch((error: unknown) => {
      if (request.signal.aborted) throw error;
      throw new ApiError("The catalog cannot be reached. Check it with `catalog status`.", 0);
    });
    if (response.ok) return response;
    const problem = (await response.json().catch(() => null)) as { detail?: string } | null;
    throw new ApiError(
      problem?.detail ?? `The server answered ${response.status}.`,
      response.status,
    );
  },
});

export const api = createHooks(http);

/** The body of a request made with `http`. */
export async function body<T>(request: Promise<{ data?: T }>) {
  return (await request).data as T;
}

/** One version of a model, as it appears in the API's paths. */
export interface VersionPath {
  name: string;
  version: string;
}
