import { useEffect, useEffectEvent, useState } from "react";
import { isBlank } from "../../lib/cypher";
import { drafts } from "../../lib/drafts";
import { useStored } from "../../lib/stored";
import { useUrl } from "../../lib/url";
import { NO_QUERY, queryOf, resume, sameQuery, type Query } from "./query";

const HISTORY_LENGTH = 30;
const SUBJECT = "cypher";

/**
 * The editor's state. The address holds the query that was last run, so that each result has a
 * link. Edits that were not run are a draft over it, and go to the history if a link replaces them.
 */
export function useConsole() {
  const [params, update] = useUrl();
  const [sent, setSent] = useState(() => queryOf(params));
  const [opened, setOpened] = useState(() => resume(drafts.get<Query>(SUBJECT), sent));
  const [typed, setTyped] = useState(opened);
  const [attempt, setAttempt] = useState(0);
  const [history, setHistory] = useStored<Query[]>("cypher-history", []);

  /** Show the query that is in the address. */
  function reopen() {
    const next = queryOf(params);
    setSent(next);
    setOpened(next);
    setTyped(next);
  }
  if (!sameQuery(sent, queryOf(params))) reopen();

  const remember = (next: Query) =>
    setHistory(
      [next, ...history.filter((past) => !sameQuery(past, next))].slice(0, HISTORY_LENGTH),
    );

  const shelve = useEffectEvent(() => {
    const unrun = { ...NO_QUERY, ...drafts.get<Query>(SUBJECT).changes };
    if (unrun.query === opened.query) return;
    drafts.end(SUBJECT);
    if (unrun.query.trim()) remember(unrun);
  });
  useEffect(() => shelve(), [opened]);

  function edit(changes: Partial<Query>) {
    const next = { ...typed, ...changes };
    setTyped(next);
    if (sameQuery(next, sent)) drafts.end(SUBJECT);
    else drafts.set(SUBJECT, { changes: next, base: sent });
  }

  function run(next = typed) {
    if (isBlank(next.query)) return;
    drafts.end(SUBJECT);
    if (sameQuery(next, sent)) setAttempt(attempt + 1);
    else update({ ...next });
    remember(next);
  }

  return { sent, opened, typed, attempt, history, edit, run, reopen };
}
