import { Link } from "react-router";
import type { Schema, VersionPath } from "../../api/client";
import { bytes, moduleName } from "../../lib/format";
import { choice, graphLink, link, useUrl } from "../../lib/url";
import { Segmented } from "../../ui/inputs";
import { Card } from "../../ui/layout";
import { Empty, Loaded } from "../../ui/states";
import { Meter } from "../../ui/values";
import { duration, useCosts } from "./costs";

const SHOWN = 12;
type Row = Pick<Schema<"ModuleCost">, "forward" | "backward" | "saved_bytes">;
const FIGURES = {
  forward: (row: Row) => row.forward?.median,
  backward: (row: Row) => row.backward?.median,
  saved: (row: Row) => row.saved_bytes,
};

interface SlowestProps {
  path: VersionPath;
  profile: Schema<"StoredProfile">;
}

export function Slowest({ path, profile }: SlowestProps) {
  const [params, update] = useUrl();
  const costs = useCosts(path, profile);
  const by = choice(
    params,
    "by",
    profile.forward_seconds === null
      ? ["saved", "forward", "backward"]
      : ["forward", "backward", "saved"],
  );
  const actions = (
    <>
      <Segmented
        label="Sort by"
        options={{ forward: "Forward", backward: "Backward", saved: "Saved memory" }}
        value={by}
        onChange={(by) => update({ by }, { replace: true })}
      />
      <Link
        className="button quiet"
        to={link(graphLink(path.name, path.version), {
          colour: by === "saved" ? "saved" : "time",
          device: profile.device,
        })}
      >
        Show on the graph
      </Link>
    </>
  );
  const totals = {
    forward: profile.forward_seconds,
    backward: profile.backward_seconds,
    saved: profile.saved_bytes,
  };
  const cell = (figure: keyof typeof FIGURES, row: Row) => {
    const [value, total] = [FIGURES[figure](row), totals[figure]];
    const format = figure === "saved" ? bytes : duration;
    const spread = figure === "saved" ? null : row[figure];
    return (
      <td title={spread ? `${duration(spread.low)} to ${duration(spread.high)}` : undefined}>
        {value == null || !total ? (
          format(value)
        ) : (
          <Meter value={value} total={total} format={format} colour="var(--accent)" />
        )}
      </td>
    );
  };
  return (
    <Card
      title={by === "saved" ? "Layers that save most" : "Slowest layers"}
      {...{ actions }}
      className="cost-layers"
      flush
    >
      <Loaded query={costs}>
        {({ modules }) => {
          const layers = modules
            .filter((module) => module.is_layer && FIGURES[by](module))
            .sort((a, b) => (FIGURES[by](b) ?? 0) - (FIGURES[by](a) ?? 0));
          if (!layers.length)
            return (
              <Empty title="Not measured">
                Times need a run with weights, and a backward pass needs a parameter to train.
              </Empty>
            );
          return (
            <table>
              <thead>
                <tr>
                  <th>Layer{profile.batch !== null && `, at batch ${profile.batch}`}</th>
                  <th className="bars">Forward, of {duration(totals.forward)}</th>
                  <th className="bars">Backward, of {duration(totals.backward)}</th>
                  <th className="bars">Saved, of {bytes(totals.saved)}</th>
                </tr>
              </thead>
              <tbody>
                {layers.slice(0, SHOWN).map((layer) => (
                  <tr key={layer.path}>
                    <td className="break">
                      <Link to={graphLink(path.name, path.version, layer.path)}>
                        {moduleName(layer.path)}
                      </Link>{" "}
                      <span className="muted small">{layer.type}</span>
                    </td>
                    {cell("forward", layer)}
                    {cell("backward", layer)}
                    {cell("saved", layer)}
                  </tr>
                ))}
              </tbody>
            </table>
          );
        }}
      </Loaded>
    </Card>
  );
}
