import { http } from "../../api/client";
import { usePages } from "../../api/pages";
import { ACTIONS } from "../../lib/actions";
import { useUrl } from "../../lib/url";
import { Activity } from "../../ui/Activity";
import { SettledInput } from "../../ui/inputs";
import { Card, Page } from "../../ui/layout";
import { More } from "../../ui/More";
import { Empty, Loaded } from "../../ui/states";

/** The whole catalog's history, which also has deleted models and, for admins, access. */
export default function HistoryPage() {
  const [params, update] = useUrl();
  const actor = params.get("actor") || undefined;
  const action = ACTIONS.find((each) => each === params.get("action"));
  const events = usePages(["history", { actor, action }], (cursor) =>
    http.GET("/api/v1/history", { params: { query: { cursor, actor, action } } }),
  );
  return (
    <Page title="Activity">
      <div className="row wrap">
        <select
          aria-label="Action"
          value={action ?? ""}
          onChange={(event) => update({ action: event.target.value })}
        >
          <option value="">Every action</option>
          {ACTIONS.map((each) => (
            <option key={each}>{each}</option>
          ))}
        </select>
        <SettledInput
          aria-label="By"
          placeholder="By person or token"
          value={actor ?? ""}
          onSettle={(typed) => update({ actor: typed }, { replace: true })}
        />
      </div>
      <Card>
        <Loaded query={events}>
          {({ items }) =>
            items.length ? (
              <Activity events={items} acrossModels detailed />
            ) : (
              <Empty title="Nothing matches">A name must be given in full.</Empty>
            )
          }
        </Loaded>
        <More of={events} />
      </Card>
    </Page>
  );
}
