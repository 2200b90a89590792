import { useMutation } from "@tanstack/react-query";
import { useEffect } from "react";
import { Navigate, useLocation } from "react-router";
import { cache, sessionQuery } from "../api/cache";
import { body, http } from "../api/client";
import { Field, fieldsOf } from "../ui/inputs";
import { Card, Title } from "../ui/layout";
import { Failure, Loading } from "../ui/states";

function useSignIn() {
  return useMutation({
    mutationFn(token: string) {
      if (!/^[!-~]+$/.test(token))
        throw new Error("That is not a token. Paste it whole, with nothing around it.");
      return body(http.POST("/api/v1/session", { headers: { Authorization: `Bearer ${token}` } }));
    },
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

function SignInForm({ signIn }: { signIn: ReturnType<typeof useSignIn> }) {
  return (
    <main className="sign-in stack">
      <Title>Sign in</Title>
      <h1 className="row">
        <img src="/favicon.svg" alt="" width={28} height={28} />
        Sign in to torch-catalog
      </h1>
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
          <button className="primary" disabled={signIn.isPending}>
            Sign in
          </button>
        </form>
      </Card>
      <p className="muted">
        On the machine that runs the catalog, <code>catalog up</code> prints a link that signs you
        in. Otherwise, ask an admin for a token.
      </p>
    </main>
  );
}
