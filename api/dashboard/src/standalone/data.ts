// What catalog/graph/render/exports/html.py writes into the file.
import type { Schema } from "../api/client";

export type Side = "source" | "target";

/** For each step, a set of steps: another step's set or -1, and the bounds of further ranges. */
export type Sets = Record<Side, number[][]>;

/** What Python found that each step of a pass reaches. An op is one step or several. */
export interface Reach {
  /** The node that is drawn for each step. */
  ends: (string | null)[];
  all: Sets;
  /** The direct neighbours, among layers or among the modules at a depth. */
  levels: Record<string, Level>;
}

export interface Level extends Sets {
  /** An input or an output has only its node. */
  units: [node: string | null, name?: string, type?: string][];
  /** For each step, its place in `units`. */
  of: (number | null)[];
}

export interface Pass {
  /** The view with every node open, whose edges are those of the ops. */
  view: Schema<"View">;
  /** For each module's node: the name through which it was reached, and its depth. */
  frames: Record<string, [key: string, depth: number]>;
  reach: Reach;
}

export interface GraphData {
  forward: Pass;
  /** Or why there is none. */
  backward: Pass | string;
  /** The root is the first. */
  modules: Schema<"TreeItem">[];
  ops: Schema<"OpAnswer">[];
  /** What the document is too old to say. */
  unknown: string[];
  /** The model's name, or else its class's. */
  title: string;
  mode: string;
  licenses: string;
}
