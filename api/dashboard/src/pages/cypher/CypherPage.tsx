import { Play } from "lucide-react";
import { useState } from "react";
import { useStored } from "../../lib/stored";
import { choice, useUrl } from "../../lib/url";
import { useCan } from "../../shell/identity";
import { Page } from "../../ui/layout";
import { ReferencePicker } from "../../ui/ReferencePicker";
import "./cypher.css";
import { draftOf, sameDraft, type Draft } from "./draft";
import { Editor } from "./Editor";
import { Library, useGuide } from "./Library";
import { Outcome } from "./Outcome";
import { SaveQuery } from "./SaveQuery";

const HISTORY_LENGTH = 30;

/** The address holds the query that was last run, so that each result has a link. */
export default function CypherPage() {
  const [params, update] = useUrl();
  const [sent, setSent] = useState(() => draftOf(params));
  const [draft, setDraft] = useState(sent);
  function open(opened: Draft) {
    setSent(opened);
    setDraft(opened);
  }
  if (!sameDraft(sent, draftOf(params))) open(draftOf(params));
  const [attempt, setAttempt] = useState(0);
  const [history, setHistory] = useStored<Draft[]>("cypher-history", []);
  const display = choice(params, "display", ["table", "graph", "chart"]);
  const canWrite = useCan().submit;

  function run(next = draft) {
    if (!next.query.trim()) return;
    if (sameDraft(next, sent)) setAttempt(attempt + 1);
    else update({ ...next });
    setHistory(
      [next, ...history.filter((past) => !sameDraft(past, next))].slice(0, HISTORY_LENGTH),
    );
  }

  function pickModel(model: string) {
    setDraft({ ...draft, model });
    if (draft.query === sent.query) run({ ...draft, model });
  }

  return (
    <Page title="Cypher">
      <div className="with-aside">
        <div className="stack">
          <div className="card console">
            <Editor
              opened={sent}
              guide={useGuide().data}
              onChange={(query) => setDraft((draft) => ({ ...draft, query }))}
              onRun={() => run()}
            />
            <div className="row wrap">
              <ReferencePicker label="Model for $graph" value={draft.model} onChange={pickModel} />
              <input
                className="mono grow"
                aria-label="Parameters"
                placeholder="Parameters, as JSON"
                spellCheck={false}
                value={draft.parameters}
                onChange={(event) => setDraft({ ...draft, parameters: event.target.value })}
                onKeyDown={({ key }) => key === "Enter" && run()}
              />
              {canWrite && draft.query.trim() && <SaveQuery draft={draft} display={display} />}
              <button
                className="primary"
                title="Ctrl-Enter or ⌘-Enter"
                disabled={!draft.query.trim()}
                onClick={() => run()}
              >
                <Play />
                Run
              </button>
            </div>
          </div>
          <Outcome
            sent={sent}
            attempt={attempt}
            display={display}
            onDisplay={(display) => update({ display }, { replace: true })}
          />
        </div>
        {/* A link to the query that is already in the address must still undo edits to it. */}
        <Library model={draft.model} history={history} onOpen={() => open(draftOf(params))} />
      </div>
    </Page>
  );
}
