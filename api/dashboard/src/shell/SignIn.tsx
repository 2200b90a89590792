import { useMutation, useQuery } from "@tanstack/react-query";
import { useEffect } from "react";
import { Navigate, useLocation } from "react-router";
import { cache, FIXED } from "../api/cache";
import { sessionQuery, signIn } from "../api/session";
import { link } from "../lib/url";
import { Field, fieldsOf } from "../ui/inputs";
import { Card, Title } from "../ui/layout";
import { Failure, Loading } from "../ui/states";

function useSignIn() {
  return useMutation({
    mutationFn: signIn,
    onSuccess: (session) => cache.setQueryData(sessionQuery.queryKey, session),
    meta: { refetch: false },
  });
}

/** Stands in for any page while signed out, so that a shared link opens once signed in. */
export function SignIn() {
  return <SignInForm signIn={useSignIn()} />;
}

/** The link that `catalog up` prints: /login#token=TOKEN. */
export function SignInLink() {
  const { hash } = useLocation();
  return <SignInWith key={hash} token={new URLSearchParams(hash.slice(1)).get("token")} />;
}

function SignInWith({ token }: { token: string | null }) {
  const signIn = useSignIn();
  const { mutate } = signIn;
  useEffect(() => {
    // The token must not stay in the address bar or the history.
    history.replaceState(history.state, "", location.pathname);
    if (token) mutate(token);
  }, [token, mutate]);
  if (signIn.isSuccess || !token) return <Navigate to="/" replace />;
  return signIn.isError ? <SignInForm signIn={signIn} /> : <Loading>Signing in…</Loading>;
}

interface SingleSignOn {
  login_url: string | null;
  /** Why this browser's last attempt failed. The server tells it once. */
  error: string | null;
}

function useSingleSignOn() {
  return useQuery({
    queryKey: ["sso"],
    queryFn: async () => (await (await fetch("/sso")).json()) as SingleSignOn,
    ...FIXED,
    gcTime: 0,
  });
}

function SignInForm({ signIn }: { signIn: ReturnType<typeof useSignIn> }) {
  const { data: sso, error, refetch } = useSingleSignOn();
  const { pathname, search } = useLocation();
  return (
    <main className="sign-in stack">
      <Title>Sign in</Title>
      <h1 className="row">
        <img src="/favicon.svg" alt="" width={28} height={28} />
        Sign in to torch-catalog
      </h1>
      <Failure error={sso?.error} />
      <Failure
        error={error && "The catalog did not say whether it has single sign-on."}
        retry={refetch}
      />
      {sso?.login_url && (
        <a className="button primary" href={link(sso.login_url, { next: pathname + search })}>
          Use single sign-on
        </a>
      )}
      <Card>
        <form
          className="stack"
          onSubmit={(event) => {
            event.preventDefault();
            signIn.mutate(fieldsOf(event.currentTarget)("token"));
          }}
        >
          <Field label="Token">
            <input
              name="token"
              type="password"
              autoComplete="current-password"
              required
              autoFocus
            />
          </Field>
          <Failure error={signIn.error} />
          <button className={sso?.login_url ? "" : "primary"} disabled={signIn.isPending}>
            Sign in
          </button>
        </form>
      </Card>
      <p className="muted">
        On the machine that runs the catalog, <code>catalog up</code> prints a link that signs you
        in. Otherwise, {sso?.login_url && "use single sign-on or "}ask an admin for a token.
      </p>
    </main>
  );
}
