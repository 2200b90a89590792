import { Link } from "react-router";
import type { Schema, VersionPath } from "../../api/client";
import { bytes, duration, moduleName, whole } from "../../lib/format";
import { choice, graphLink, useUrl } from "../../lib/url";
import { Breakable } from "../../ui/Breakable";
import { Segmented } from "../../ui/inputs";
import { Card } from "../../ui/layout";
import { Empty, Loaded } from "../../ui/states";
import { Meter } from "../../ui/values";
import { useCosts } from "./costs";
import { breakdown, FIGURES, type Figures } from "./rows";

const SHOWN = 12;
const NAMES = { forward: "Forward", backward: "Backward", saved: "Saved memory" };
const FORMATS = { forward: duration, backward: duration, saved: bytes };

interface SlowestProps {
  path: VersionPath;
  profile: Schema<"StoredProfile">;
}

export function Slowest({ path, profile }: SlowestProps) {
  const [params, update] = useUrl();
  const costs = useCosts(path, profile);
  const totals = {
    forward: profile.forward_seconds,
    backward: profile.backward_seconds,
    saved: profile.saved_bytes,
  };
  const by = choice(params, "by", [totals.forward === null ? "saved" : "forward", ...FIGURES]);
  const onGraph = (selection: { layer?: string; op?: number } = {}) =>
    graphLink(path.name, path.version, {
      ...selection,
      colour: by === "saved" ? "saved" : "time",
      pass: by === "backward" ? by : null,
      device: profile.device,
    });
  const actions = (
    <>
      <Segmented
        label="Sort by"
        options={NAMES}
        value={by}
        onChange={(by) => update({ by }, { replace: true })}
      />
      <Link className="button quiet" to={onGraph()}>
        Show on the graph
      </Link>
    </>
  );
  // A phone has room for one figure.
  const width = (figure: string) => (figure === by ? "" : "wide-only");
  const cells = (row: Figures) =>
    FIGURES.map((figure) => {
      const [value, total, format] = [row[figure], totals[figure], FORMATS[figure]];
      return (
        <td key={figure} className={width(figure)}>
          {value === null || !total ? (
            format(value)
          ) : (
            <Meter value={value} total={total} format={format} colour="var(--accent)" />
          )}
        </td>
      );
    });
  const title = by === "saved" ? "What saves most" : "Slowest layers and ops";
  return (
    <Card title={title} actions={actions} flush>
      <Loaded query={costs}>
        {(costs) => {
          const { top, others, rest, between } = breakdown(costs, totals, by, SHOWN);
          if (totals[by] === null)
            return (
              <Empty title="Not measured">
                Times need a run with weights, and a backward pass needs a parameter to train.
              </Empty>
            );
          return (
            <table>
              <thead>
                <tr>
                  <th>Layer or op{profile.batch !== null && `, at batch ${profile.batch}`}</th>
                  {FIGURES.map((figure) => (
                    <th key={figure} className={`bars ${width(figure)}`}>
                      {NAMES[figure]}, of {FORMATS[figure](totals[figure])}
                    </th>
                  ))}
                </tr>
              </thead>
              <tbody>
                {top.map(({ module, type, op, ...figures }) => (
                  <tr key={op ?? `in ${module}`}>
                    <td className="name">
                      <Link to={onGraph(op === undefined ? { layer: module } : { op })}>
                        <Breakable>{op === undefined ? moduleName(module) : type}</Breakable>
                      </Link>{" "}
                      <span className="muted small">
                        {op === undefined ? type : `op ${op}, in ${moduleName(module)}`}
                      </span>
                    </td>
                    {cells(figures)}
                  </tr>
                ))}
                {others > 0 && (
                  <tr>
                    <td className="name muted">The other {whole(others)}</td>
                    {cells(rest)}
                  </tr>
                )}
                {Boolean(between[by]) && (
                  <tr>
                    <td className="name muted">
                      {costs.ops.length ? "Code between ops" : "Outside layers"}
                    </td>
                    {cells(between)}
                  </tr>
                )}
              </tbody>
            </table>
          );
        }}
      </Loaded>
    </Card>
  );
}
