// What catalog/graph/render/exports/html.py writes into the file.
import type { Schema } from "../api/client";

export interface Pass {
  /** The view with every node open, whose edges are those of the ops. */
  view: Schema<"View">;
  /** For each module's node: the name through which it was reached, and its depth. */
  frames: Record<string, [key: string, depth: number]>;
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
  mode: string;
  licenses: string;
}
