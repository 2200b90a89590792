import { useNavigate } from "react-router";
import type { Schema } from "../../api/client";
import { Bars } from "../../charts/Bars";
import { Dots } from "../../charts/Dots";
import { teamOrder } from "../../charts/series";
import { count, flops, plural, whole } from "../../lib/format";
import { link, modelLink } from "../../lib/url";
import { Card } from "../../ui/layout";
import { Empty } from "../../ui/states";

type Overview = Schema<"Overview">;

const NO_TEAM = "No team";
const MOST_TYPES = 12;
const MOST_TEAMS = 6;

const note = (words: string) => <span className="muted small">{words}</span>;

export function Sizes({ points, total }: { points: Overview["points"]; total: number }) {
  const navigate = useNavigate();
  // A logarithmic axis has no zero.
  const dots = points
    .filter((point) => point.params > 0 && point.flops > 0)
    .map((point) => ({
      label: point.model,
      group: point.team ?? NO_TEAM,
      x: point.params,
      y: point.flops,
      note: point.uncounted_ops
        ? `At least: ${plural(point.uncounted_ops, "op")} not counted`
        : undefined,
    }));
  return (
    <Card
      title="Parameters against FLOPs"
      className="double"
      actions={dots.length < total && note(`${whole(dots.length)} of ${whole(total)} models`)}
    >
      {dots.length ? (
        <Dots
          dots={dots}
          order={teamOrder(dots.map(({ group }) => group))}
          logarithmic
          x={{ name: "Parameters", format: count }}
          y={{ name: "FLOPs", format: flops }}
          onPick={({ label }) => navigate(modelLink(label))}
        />
      ) : (
        <Empty title="Nothing to plot yet">A model shows here once it has been traced.</Empty>
      )}
    </Card>
  );
}

export function LayerTypes({ types }: { types: Overview["layer_types"] }) {
  const rows = types
    .slice(0, MOST_TYPES)
    .map(({ type, models }) => ({ label: type, values: [models], to: link("/models", { type }) }));
  return (
    <Card title="Layer types in use" actions={note("models")}>
      {rows.length ? <Bars series={["Models"]} rows={rows} /> : <p className="muted">None yet.</p>}
    </Card>
  );
}

export function Teams({ teams }: { teams: Overview["teams"] }) {
  const rows = teams.slice(0, MOST_TEAMS).map(({ team, models }) => ({
    label: team ?? NO_TEAM,
    values: [models],
    to: link("/models", team ? { team } : { no_team: "true" }),
  }));
  return (
    <Card
      title="Models by team"
      className="fills"
      actions={rows.length < teams.length && note(`largest ${rows.length}`)}
    >
      <Bars series={["Models"]} rows={rows} />
    </Card>
  );
}
