// Who is signed in. A page, with all that it has fetched and drafted, serves one person only.
import { queryOptions } from "@tanstack/react-query";
import { forgetAll, handTo } from "../lib/stored";
import { ApiError, body, http, type Schema } from "./client";

let served: string | undefined;

/** Loading the page again drops all that is in memory. Nothing is shown in the meantime. */
function startAfresh() {
  location.assign("/");
  return new Promise<never>(() => undefined);
}

async function admit(session: Schema<"Session">) {
  const person = session.identity?.name;
  // A session that ran out keeps its drafts, for the same person to sign in again.
  if (person === undefined) return session;
  handTo(person);
  served ??= person;
  return served === person ? session : startAfresh();
}

export const sessionQuery = queryOptions({
  queryKey: ["session"],
  queryFn: () => body(http.GET("/api/v1/session")).then(admit),
});

const tabs = new BroadcastChannel("torch-catalog.session");
tabs.onmessage = ({ data: person }: MessageEvent<string | null>) => {
  if (person === null) forgetAll();
  if (served !== undefined && served !== person) void startAfresh();
};

// The Back button can bring a page back whole, after its person has gone.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

export async function signIn(token: string) {
  if (!/^[!-~]+$/.test(token))
    throw new Error("That is not a token. Paste it whole, with nothing around it.");
  const headers = { Authorization: `Bearer ${token}` };
  const session = await body(http.POST("/api/v1/session", { headers }));
  tabs.postMessage(session.identity?.name);
  return admit(session);
}

export async function signOut() {
  await http.DELETE("/api/v1/session").catch((error: unknown) => {
    // The session has ended already, as when its token was revoked.
    if (!(error instanceof ApiError && error.status === 401)) throw error;
  });
  forgetAll();
  tabs.postMessage(null);
  await startAfresh();
}
