/** What to draw. It decides the layout, so it holds nothing that a click changes. */
export interface Diagram {
  nodes: DiagramNode[];
  edges: DiagramEdge[];
  direction: "DOWN" | "UP" | "RIGHT";
}

export interface DiagramNode {
  id: string;
  parent: string | null;
  /** A `group` holds other nodes, and a `pile` stands for several. */
  form: "box" | "pile" | "pill" | "port" | "group";
  /** Its full name, for tooltips and screen readers. */
  name: string;
  title: string;
  subtitle: string;
  detail: string;
  /** Shown as "×32" when above 1. */
  repeats?: number;
  toggle?: "open" | "close";
  warning?: string;
  /** The warning is of an error. */
  hasError?: boolean;
  /** A pill or a group leaves room for a figure, as a box always does. */
  hasFigure?: boolean;
}

export interface DiagramEdge {
  source: string;
  target: string;
  label?: string;
  /** It passes by the main route, which the layout keeps straight. */
  skip?: boolean;
}

export interface Point {
  x: number;
  y: number;
}
export interface Box extends DiagramNode, Point {
  width: number;
  height: number;
}
export interface Wire extends DiagramEdge {
  points: Point[];
  labelAt?: Point;
}

/** A diagram with every place worked out. Parents come before their children. */
export interface Layout {
  boxes: Box[];
  wires: Wire[];
  width: number;
  height: number;
}

export type Mark =
  | "selected"
  | "source"
  | "target"
  | "coupled"
  | "dimmed"
  | "added"
  | "removed"
  | "changed"
  | "renamed"
  | "inside";

export interface NodeLook {
  mark?: Mark;
  colour?: string;
  /** Points the node out, whatever its mark. */
  halo?: boolean;
  /** From 0 to 1: how strongly the box is filled. */
  heat?: number;
  /** A short figure in the box's corner. */
  figure?: string;
}

/** How to paint a layout. Edges are given by their place in the diagram. */
export interface Look {
  node: (id: string) => NodeLook;
  edge: (index: number) => Mark | undefined;
}

/** All that a saved picture shows. */
export interface Picture {
  layout: Layout;
  look: Look;
  /** Each colour, by what it means. */
  legend: Record<string, string>;
  /** What is not drawn. */
  notes: string[];
}
