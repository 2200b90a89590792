import { Trash2 } from "lucide-react";
import { useState } from "react";
import { Link } from "react-router";
import { FIXED } from "../../api/cache";
import { api, http, type Schema } from "../../api/client";
import { ifUnchanged } from "../../api/writes";
import { editorLink, useSavedQueries, type SavedQuery } from "../../api/saved";
import { link } from "../../lib/url";
import { Action } from "../../ui/Action";
import { Segmented } from "../../ui/inputs";
import { Card, Group } from "../../ui/layout";
import { PinButton } from "../../ui/PinButton";
import { Empty, Loaded } from "../../ui/states";
import type { Query } from "./query";

const SHELVES = { examples: "Examples", saved: "Saved", history: "History", schema: "Schema" };

export const useGuide = () => api.useQuery("get", "/api/v1/cypher/schema", {}, FIXED);

interface LibraryProps {
  model: string;
  history: Query[];
  onOpen: () => void;
}

/** Queries to start from, and the labels that they can use. */
export function Library({ model, history, onOpen }: LibraryProps) {
  const [shelf, setShelf] = useState<keyof typeof SHELVES>("examples");
  const guide = useGuide();
  const saved = useSavedQueries();
  return (
    <Card className="library">
      <Segmented label="Library" options={SHELVES} value={shelf} onChange={setShelf} />
      {shelf === "examples" && (
        <Loaded query={guide}>
          {({ examples }) => (
            <ul className="list">
              {examples.map((example) => (
                <li key={example.title}>
                  <Link onClick={onOpen} to={editorLink({ ...example, model })}>
                    {example.title}
                  </Link>
                </li>
              ))}
            </ul>
          )}
        </Loaded>
      )}
      {shelf === "saved" && (
        <Loaded query={saved}>
          {(items) =>
            items.length ? (
              <ul className="list">
                {items.map((item) => (
                  <Saved key={item.name} saved={item} onOpen={onOpen} />
                ))}
              </ul>
            ) : (
              <Empty title="No saved queries">
                Save one to share it, or to pin it to the overview.
              </Empty>
            )
          }
        </Loaded>
      )}
      {shelf === "history" &&
        (history.length ? (
          <ul className="list">
            {history.map((past, index) => (
              <li key={index}>
                <Link onClick={onOpen} className="mono excerpt" to={link("/cypher", { ...past })}>
                  {past.query}
                </Link>
              </li>
            ))}
          </ul>
        ) : (
          <Empty title="No history">
            The queries that you run in this browser show here, and edits that a link replaced.
          </Empty>
        ))}
      {shelf === "schema" && (
        <Loaded query={guide}>{(guide) => <SchemaGuide guide={guide} />}</Loaded>
      )}
    </Card>
  );
}

function Saved({ saved, onOpen }: { saved: SavedQuery; onOpen: () => void }) {
  const { name, description } = saved;
  async function remove() {
    const path = { name };
    const header = await ifUnchanged(
      http.GET("/api/v1/queries/{name}", { params: { path } }),
      (current) => current.updated_at === saved.updated_at,
      "Someone has just changed this query. Look at it before you delete it.",
    );
    await http.DELETE("/api/v1/queries/{name}", { params: { path, header } });
  }
  return (
    <li className="break">
      <div className="row wrap">
        <Link onClick={onOpen} className="grow" to={editorLink(saved)}>
          {name}
        </Link>
        {saved.can_manage && (
          <span>
            <PinButton saved={saved} />
            <Action
              title={`Delete ${name}`}
              button={<Trash2 />}
              verb="Delete"
              danger
              perform={remove}
            >
              <p>This removes the saved query for everyone.</p>
            </Action>
          </span>
        )}
      </div>
      <div className="muted small">{description}</div>
    </li>
  );
}

function SchemaGuide({ guide }: { guide: Schema<"Guide"> }) {
  return (
    <div className="stack">
      <Group title="Nodes">
        {guide.labels.map(({ label, description, properties }) => (
          <div key={label} className="small">
            <code className="strong">:{label}</code> {description}
            <div className="mono muted">{properties.join(", ")}</div>
          </div>
        ))}
      </Group>
      <Group title="Relationships">
        {guide.relationships.map(({ start, type, end, description }) => (
          <div key={start + type + end} className="small">
            <code>
              ({start})-[<b>:{type}</b>]-&gt;({end})
            </code>
            <div className="muted">{description}</div>
          </div>
        ))}
      </Group>
    </div>
  );
}
