import { ArrowDown, ArrowUp, Workflow } from "lucide-react";
import { Link } from "react-router";
import type { Schema } from "../../api/client";
import { count, flops, moduleName, NONE, whole } from "../../lib/format";
import { formatLike } from "../../lib/memory";
import { graphLink, modelLink, useUrl } from "../../lib/url";
import { Badge, Status, Time } from "../../ui/values";
import { sortOf, type Sort } from "./query";

type Match = Schema<"Match">;

const PLACES_SHOWN = 2;

function Sorter({ by, className, children }: { by: Sort; className?: string; children: string }) {
  const [params, update] = useUrl();
  const { sort, desc } = sortOf(params);
  const active = sort === by;
  return (
    <th className={className} aria-sort={active ? (desc ? "descending" : "ascending") : undefined}>
      <button
        className="quiet"
        onClick={() => update({ sort: by, desc: active ? String(!desc) : null })}
      >
        {children}
        {active && (desc ? <ArrowDown /> : <ArrowUp />)}
      </button>
    </th>
  );
}

function Places({ match: { model, version, places, matches } }: { match: Match }) {
  const shown = places.slice(0, PLACES_SHOWN);
  return (
    <div className="places small">
      {shown.map(({ path, steps }, index) => (
        <Link
          key={index}
          className="mono clip"
          title={steps.join(" → ")}
          to={graphLink(model, version ?? "latest", { layer: path })}
        >
          {moduleName(path)}
        </Link>
      ))}
      {matches > shown.length && (
        <span className="muted nowrap">and {whole(matches - shown.length)} more</span>
      )}
    </div>
  );
}

function Peak({
  of: { peak_bytes, is_upper_bound, batch, length, device },
}: {
  of: NonNullable<Match["peak"]>;
}) {
  const [params] = useUrl();
  const size = [
    batch !== null && `batch ${whole(batch)}`,
    length !== null && `length ${whole(length)}`,
  ];
  return (
    <div className="muted small">
      {is_upper_bound && "≤ "}
      {formatLike(params.get("fits") ?? "")(peak_bytes)} (
      {[device, ...size].filter(Boolean).join(", ")})
    </div>
  );
}

export function ModelTable({ matches }: { matches: Match[] }) {
  const [params] = useUrl();
  return (
    <table aria-label="Models">
      <thead>
        <tr>
          <Sorter by="name">Name</Sorter>
          <th>Version</th>
          <th className="wide-only">Team</th>
          <Sorter by="params" className="number">
            Parameters
          </Sorter>
          <Sorter by="flops" className="number wide-only">
            FLOPs
          </Sorter>
          <Sorter by="layers" className="number wide-only">
            Layers
          </Sorter>
          <Sorter by="updated" className="number wide-only">
            Updated
          </Sorter>
          <th className="wide-only">
            <span className="unseen">Graph</span>
          </th>
        </tr>
      </thead>
      <tbody>
        {matches.map((match) => (
          <tr key={`${match.model}:${match.version}`}>
            <td className="name">
              <div className="row wrap">
                <Link
                  className="strong break"
                  to={modelLink(match.model, { version: params.size > 0 ? match.version : null })}
                >
                  {match.model}
                </Link>
                {match.archived && <Badge tone="warn">archived</Badge>}
                {match.tags.map((tag) => (
                  <Badge key={tag}>{tag}</Badge>
                ))}
              </div>
              {match.peak && <Peak of={match.peak} />}
              {match.places.length > 0 && <Places match={match} />}
            </td>
            <td>
              <div className="row wrap">
                {match.version !== null && `v${match.version}`}
                {match.version_archived && <Badge tone="warn">archived</Badge>}
                {match.aliases.map((alias) => (
                  <Badge key={alias} tone="accent">{`@${alias}`}</Badge>
                ))}
                {match.status && match.status !== "ready" && (
                  <>
                    {match.version !== null && <span className="muted">newer:</span>}
                    <Status of={match.status} />
                  </>
                )}
              </div>
            </td>
            <td className="break wide-only">{match.team ?? NONE}</td>
            <td className="number">{count(match.params)}</td>
            <td className="number wide-only">{flops(match.flops, match.uncounted_ops)}</td>
            <td className="number wide-only">{whole(match.layers)}</td>
            <td className="number wide-only">
              <Time at={match.updated_at} />
            </td>
            <td className="actions wide-only">
              {match.version !== null && (
                <Link
                  className="button quiet"
                  aria-label={`Graph of ${match.model}`}
                  to={graphLink(match.model, match.version)}
                >
                  <Workflow />
                  Graph
                </Link>
              )}
            </td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}
