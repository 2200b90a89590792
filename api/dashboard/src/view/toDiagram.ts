import type { Schema } from "../api/client";
import type { Diagram, DiagramNode } from "../diagram/types";
import { errorsAt, FINDING_NAMES, type Finding } from "../lib/findings";
import { moduleName, plural, shorten, symbolicShape } from "../lib/format";

export type View = Schema<"View">;
export type ViewNode = Schema<"ViewNode">;

const FORMS = {
  module: "box",
  run: "pile",
  loop: "pile",
  ops: "pile",
  op: "pill",
  input: "port",
  output: "port",
} as const;

export function nameOf(node: ViewNode) {
  if (node.kind === "module") return moduleName(node.path);
  if (node.kind === "run") return [...new Set([node.members[0], node.members.at(-1)])].join(" … ");
  return node.label;
}

/** What decides a diagram, beside its view. */
export interface DrawingOptions {
  backward?: boolean;
  /** Leave room for a figure on ops and open modules too. */
  hasFigures?: boolean;
  errors?: Finding[];
}

function toNode(node: ViewNode, { hasFigures, errors = [] }: DrawingOptions): DiagramNode {
  const faults = errorsAt(node, errors).map(({ kind }) => FINDING_NAMES[kind]);
  const spots = node.blind_spots && !node.open ? [plural(node.blind_spots, "blind spot")] : [];
  // An op's type is its own name, unless it names the autograd nodes of a backward view.
  const typed = node.kind === "op" ? node.type !== node.label : FORMS[node.kind] !== "port";
  return {
    id: node.id,
    parent: node.parent,
    form: node.open
      ? "group"
      : node.kind === "loop" && node.repeat === 1
        ? "box"
        : FORMS[node.kind],
    name: nameOf(node),
    title: shorten(node.label, 36),
    subtitle: typed ? shorten(node.type, 32) : "",
    detail: node.shape ? shorten(symbolicShape(node.shape, node.symbolic_shape), 40) : "",
    repeats: node.kind === "run" || node.kind === "loop" ? node.repeat : 1,
    hasFigure: hasFigures && FORMS[node.kind] !== "port",
    toggle: node.open ? "close" : node.expandable ? "open" : undefined,
    warning: [...new Set(faults), ...spots].join(", ") || undefined,
    hasError: faults.length > 0,
  };
}

/** Gradients flow up the page, so that the model keeps its shape in both passes. */
export function toDiagram(view: View, options: DrawingOptions = {}): Diagram {
  return {
    nodes: view.nodes.map((node) => toNode(node, options)),
    edges: view.edges.map(({ source, target, skip, change }) => ({
      source,
      target,
      skip: skip || change === "removed",
    })),
    direction: options.backward ? "UP" : "DOWN",
  };
}
