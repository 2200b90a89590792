// The colour and the shape of each series of a chart.
import { readStored, write } from "../lib/stored";

export const SERIES = ["accent", "orange", "teal", "pink", "lime", "sky", "violet", "text"].map(
  (name) => `var(--${name})`,
);
const SHAPES = ["circle", "diamond", "triangle", "square", "star", "cross", "wye"] as const;

/** Once the colours are used up, they come again in another shape. */
export const markerOf = (place: number) => ({
  colour: SERIES[place % SERIES.length] as string,
  shape: SHAPES[Math.floor(place / SERIES.length) % SHAPES.length] ?? "circle",
});

/** `known` names keep their places, and new ones follow in alphabetical order. */
export const withNewNames = (known: string[], names: string[]) => [
  ...new Set([...known, ...names.toSorted()]),
];

/** Every team that this browser has charted, so that none changes colour as others come and grow. */
export function teamOrder(teams: string[]) {
  const order = withNewNames(readStored<string[]>("charted-teams", []), teams);
  write("localStorage", "charted-teams", order);
  return order;
}
