import createFetchClient from "openapi-fetch";
import createHooks from "openapi-react-query";
import { parseAnswer, toJson } from "../lib/json";
import { problemText, type Problem } from "../lib/messages";
import type { components, paths } from "./schema";

export type Schema<Name extends keyof components["schemas"]> = components["schemas"][Name];

export class ApiError extends Error {
  constructor(
    message: string,
    /** 0 when no response came. */
    readonly status: number,
    readonly code?: string,
  ) {
    super(message);
  }
}

export const isGone = (error: unknown) => error instanceof ApiError && error.status === 404;

/** openapi-fetch calls `json` only on a response that states its length. */
async function withLosslessJson(response: Response) {
  if (!response.headers.get("Content-Type")?.includes("json") || response.status === 204)
    return response;
  const text = await response.text();
  const copy = new Response(text, response);
  copy.headers.set("Content-Length", String(text.length));
  copy.json = async () => parseAnswer(text);
  return copy;
}

/** Every failure is thrown as an ApiError, in words for the screen. */
export const http = createFetchClient<paths>({
  bodySerializer: (body) => toJson(body),
  async fetch(request) {
    const response = await fetch(request)
      .then(withLosslessJson)
      .catch((error: unknown) => {
        if (request.signal.aborted) throw error;
        throw new ApiError("The catalog cannot be reached. It may be down, or restarting.", 0);
      });
    if (response.ok) return response;
    const problem = ((await response.json().catch(() => null)) ?? {}) as Problem;
    throw new ApiError(problemText(response.status, problem), response.status, problem.code);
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
