// Where a pass's time or saved memory goes, in rows that add up to the whole.
import type { Schema } from "../../api/client";

type Costs = Pick<Schema<"CostsAnswer">, "modules" | "ops">;
type Measured = Pick<Schema<"ModuleCost">, "forward" | "backward" | "saved_bytes">;

export const FIGURES = ["forward", "backward", "saved"] as const;
export type Figure = (typeof FIGURES)[number];
/** Null is not measured. */
export type Figures = Record<Figure, number | null>;

export interface Row extends Figures {
  module: string;
  /** A layer's type, or an op's name. */
  type: string;
  /** For an op that is in no layer. */
  op?: number;
}

const figuresOf = ({ forward, backward, saved_bytes }: Measured): Figures => ({
  forward: forward?.median ?? null,
  backward: backward?.median ?? null,
  saved: saved_bytes,
});

const mapFigures = (of: (figure: Figure) => number | null) =>
  Object.fromEntries(FIGURES.map((figure) => [figure, of(figure)])) as Figures;

/**
 * The costliest layers and ops outside layers, then the `rest` of those, then what is `between`
 * them all: the Python code of the modules that hold them.
 */
export function breakdown({ modules, ops }: Costs, totals: Figures, by: Figure, shown: number) {
  const layers = new Set(modules.filter(({ is_layer }) => is_layer).map(({ path }) => path));
  const holders = (path: string) =>
    path ? path.split(".").map((_, depth, parts) => parts.slice(0, depth).join(".")) : [];
  const isInLayer = (path: string) => holders(path).some((holder) => layers.has(holder));
  const rows: Row[] = [
    ...modules
      .filter(({ path }) => layers.has(path) && !isInLayer(path))
      .map((layer) => ({ module: layer.path, type: layer.type, ...figuresOf(layer) })),
    ...ops
      .filter(({ module }) => !layers.has(module) && !isInLayer(module))
      .map((op) => ({ module: op.module, type: op.name, op: op.index, ...figuresOf(op) })),
  ].sort((a, b) => (b[by] ?? 0) - (a[by] ?? 0));
  const top = rows.slice(0, shown).filter((row) => row[by]);
  const sum = (of: Row[], figure: Figure) => of.reduce((all, row) => all + (row[figure] ?? 0), 0);
  const others = rows.slice(top.length);
  return {
    top,
    others: others.length,
    rest: mapFigures((figure) => (totals[figure] === null ? null : sum(others, figure))),
    between: mapFigures((figure) => {
      const total = totals[figure];
      return total === null ? null : Math.max(0, total - sum(rows, figure));
    }),
  };
}
