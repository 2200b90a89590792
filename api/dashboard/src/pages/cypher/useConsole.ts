import { useEffect, useEffectEvent, useState } from "react";
import { readDraft, writeDraft } from "../../lib/drafts";
import { useStored } from "../../lib/stored";
import { useUrl } from "../../lib/url";
import { draftOf, resume, sameDraft, type Draft, type Unrun } from "./draft";

const HISTORY_LENGTH = 30;
const KEY = "cypher";

/**
 * The editor's state. The address holds the query that was last run, so that each result has a
 * link. Edits that were not run outlive the page, and go to the history if a link replaces them.
 */
export function useConsole() {
  const [params, update] = useUrl();
  const [sent, setSent] = useState(() => draftOf(params));
  const [opened, setOpened] = useState(() => resume(readDraft<Unrun>(KEY), sent) ?? sent);
  const [draft, setDraft] = useState(opened);
  const [attempt, setAttempt] = useState(0);
  const [history, setHistory] = useStored<Draft[]>("cypher-history", []);

  /** Show the query that is in the address. */
  function reopen() {
    const next = draftOf(params);
    setSent(next);
    setOpened(next);
    setDraft(next);
  }
  if (!sameDraft(sent, draftOf(params))) reopen();

  const remember = (next: Draft) =>
    setHistory(
      [next, ...history.filter((past) => !sameDraft(past, next))].slice(0, HISTORY_LENGTH),
    );

  const shelve = useEffectEvent(() => {
    const unrun = readDraft<Unrun>(KEY)?.draft;
    if (!unrun || unrun.query === opened.query) return;
    writeDraft(KEY, undefined);
    if (unrun.query.trim()) remember(unrun);
  });
  useEffect(() => shelve(), [opened]);

  function edit(changes: Partial<Draft>) {
    const next = { ...draft, ...changes };
    setDraft(next);
    writeDraft(KEY, sameDraft(next, sent) ? undefined : { draft: next, over: sent });
  }

  function run(next = draft) {
    if (!next.query.trim()) return;
    writeDraft(KEY, undefined);
    if (sameDraft(next, sent)) setAttempt(attempt + 1);
    else update({ ...next });
    remember(next);
  }

  return { sent, opened, draft, attempt, history, edit, run, reopen };
}
