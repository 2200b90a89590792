import type { NodeLook } from "../../diagram/types";
import { bytes, count, flops } from "../../lib/format";
import type { View, ViewNode } from "../../view/toDiagram";
import type { Measure } from "../cost/useMeasure";
import type { GraphState } from "./state";

// A hint for the eye, guessed from a layer's class name.
const FAMILIES = [
  { name: "Convolution", types: /Conv/, colour: "var(--blue)" },
  {
    name: "Linear, embedding",
    types: /Linear|Embed|Attention|LSTM|GRU|RNN/,
    colour: "var(--violet)",
  },
  { name: "Normalisation", types: /Norm/, colour: "var(--good)" },
  { name: "Activation", types: /LU|Sigmoid|Tanh|Soft|Hard|Mish|Activation/, colour: "var(--pink)" },
  { name: "Pooling, resizing", types: /Pool|Upsample/, colour: "var(--warn)" },
];

const COSTS = {
  params: { of: (node: ViewNode) => node.params, format: count },
  flops: { of: (node: ViewNode) => node.flops, format: flops },
  memory: { of: (node: ViewNode) => node.output_bytes, format: bytes },
} as const;

const familyOf = (node: ViewNode) =>
  node.is_layer ? FAMILIES.find(({ types }) => types.test(node.type)) : undefined;

export interface Colouring {
  paint: (node: ViewNode) => NodeLook;
  legend: Record<string, string>;
}

export function colouring(view: View, colour: GraphState["colour"], measure?: Measure): Colouring {
  const cost =
    colour === "params" || colour === "flops" || colour === "memory" ? COSTS[colour] : measure;
  if (!cost) {
    const used = new Set(view.nodes.map(familyOf));
    return {
      paint: (node) => ({
        colour: familyOf(node)?.colour,
        figure: node.params ? count(node.params) : "",
      }),
      legend: Object.fromEntries(
        FAMILIES.filter((family) => used.has(family)).map((family) => [family.name, family.colour]),
      ),
    };
  }
  const { of, format } = cost;
  const most = Math.max(0, ...view.nodes.map((node) => (node.open ? 0 : of(node))));
  // The square root keeps one large layer from washing out the rest.
  const heat = (value: number) => Math.sqrt(value / (most || 1));
  const figure = (node: ViewNode) =>
    colour === "flops" && node.uncounted_ops
      ? flops(node.flops, true)
      : of(node)
        ? format(of(node))
        : "";
  const swatch = (value: number) => [
    format(value),
    `color-mix(in srgb, var(--blue) ${55 * heat(value)}%, var(--surface))`,
  ];
  return {
    paint: (node) => ({ heat: node.open ? 0 : heat(of(node)), figure: figure(node) }),
    legend: Object.fromEntries(
      (most ? [most, most / 4, most / 25] : [])
        .map((value) => (colour === "time" ? value : Math.ceil(value)))
        .map(swatch),
    ),
  };
}
