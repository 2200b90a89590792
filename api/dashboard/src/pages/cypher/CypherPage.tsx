import { Play } from "lucide-react";
import { isBlank } from "../../lib/cypher";
import { choice, useUrl } from "../../lib/url";
import { useCan } from "../../shell/identity";
import { Page } from "../../ui/layout";
import { ReferencePicker } from "../../ui/ReferencePicker";
import "./cypher.css";
import { Editor } from "./Editor";
import { Library, useGuide } from "./Library";
import { Outcome } from "./Outcome";
import { SaveQuery } from "./SaveQuery";
import { useConsole } from "./useConsole";

export default function CypherPage() {
  const [params, update] = useUrl();
  const { sent, opened, typed, attempt, history, edit, run, reopen } = useConsole();
  const display = choice(params, "display", ["table", "graph", "chart"]);
  const canWrite = useCan().submit;

  function pickModel(model: string) {
    edit({ model });
    if (typed.query === sent.query) run({ ...typed, model });
  }

  return (
    <Page title="Cypher">
      <div className="with-aside">
        <div className="stack">
          <div className="card console">
            <Editor
              opened={opened}
              guide={useGuide().data}
              onChange={(query) => edit({ query })}
              onRun={(query) => run({ ...typed, query })}
            />
            <div className="row wrap">
              <ReferencePicker label="Model for $graph" value={typed.model} onChange={pickModel} />
              <input
                className="mono grow"
                aria-label="Parameters"
                placeholder="Parameters, as JSON"
                spellCheck={false}
                value={typed.parameters}
                onChange={(event) => edit({ parameters: event.target.value })}
                onKeyDown={({ key }) => key === "Enter" && run()}
              />
              {canWrite && !isBlank(typed.query) && <SaveQuery typed={typed} display={display} />}
              <button
                className="primary"
                title="Ctrl-Enter or ⌘-Enter"
                disabled={isBlank(typed.query)}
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
        <Library model={typed.model} history={history} onOpen={reopen} />
      </div>
    </Page>
  );
}
