import { useState } from "react";
import { Link } from "react-router";
import type { VersionPath } from "../../api/client";
import { editorLink } from "../../api/saved";
import { Breakable } from "../../ui/Breakable";
import { Loaded } from "../../ui/states";
import type { Related } from "./useRelated";

const SHOWN_AT_FIRST = 6;

type RelatedListProps = NonNullable<Related["source"]> & {
  colour: string;
  onPick: (layer: string) => void;
};

export function RelatedList({ title, query, colour, onPick }: RelatedListProps) {
  const [all, setAll] = useState(false);
  return (
    <section className="stack tight" aria-label={title}>
      <h3>
        <i className="dot" style={{ background: colour }} />
        {title}
      </h3>
      <Loaded query={query}>
        {({ items, inputs, outputs, unknown }) => (
          <>
            {inputs.map(({ name, label }) => (
              <div key={name}>
                <code>{label ?? name}</code> <span className="muted small">model input</span>
              </div>
            ))}
            {items.slice(0, all ? undefined : SHOWN_AT_FIRST).map(({ path, type, through }) => (
              <div key={path} className="break">
                <button className="link mono" onClick={() => onPick(path)}>
                  <Breakable>{path}</Breakable>
                </button>{" "}
                <span className="muted small">
                  {type}
                  {through.length > 0 && `, through ${through.join(", ")}`}
                </span>
              </div>
            ))}
            {!all && items.length > SHOWN_AT_FIRST && (
              <button className="link small" onClick={() => setAll(true)}>
                Show all {items.length}
              </button>
            )}
            {outputs.map(({ name }) => (
              <div key={name}>
                <code>{name}</code> <span className="muted small">model output</span>
              </div>
            ))}
            {unknown.length > 0 && <span className="muted small">{unknown.join(" ")}</span>}
            {items.length + inputs.length + outputs.length + unknown.length === 0 && (
              <span className="muted small">None</span>
            )}
          </>
        )}
      </Loaded>
    </section>
  );
}

/** The queries that answered. */
export function RelatedCypher({ path, related }: { path: VersionPath; related: Related }) {
  return Object.values(related).map((side) => {
    const data = side?.query.data;
    if (!side || !data?.cypher) return null;
    const { title } = side;
    const parameters = Object.fromEntries(
      Object.entries(data.parameters ?? {}).filter(([name]) => name !== "graph"),
    );
    const inEditor = editorLink({
      query: data.cypher,
      parameters,
      model: `${path.name}:${path.version}`,
    });
    return (
      <details key={title}>
        <summary>Cypher: {title.toLowerCase()}</summary>
        <pre>{data.cypher}</pre>
        <Link className="small" to={inEditor}>
          Open in the editor
        </Link>
      </details>
    );
  });
}
