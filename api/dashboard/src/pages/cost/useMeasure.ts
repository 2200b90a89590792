import type { VersionPath } from "../../api/client";
import { bytes } from "../../lib/format";
import { useUrl } from "../../lib/url";
import type { ViewNode } from "../../view/toDiagram";
import { duration, useCosts, useProfiles } from "./costs";

/** A figure from a profile, by which to colour the graph. */
export interface Measure {
  of: (node: ViewNode) => number;
  format: (value: number) => string;
}

/** `choices` are the colourings that the version's profile offers, with their labels. */
export function useMeasure(path: VersionPath, colour: string, backward: boolean) {
  const [params] = useUrl();
  const profiles = useProfiles(path).data?.items ?? [];
  const profile = profiles.find(({ device }) => device === params.get("device")) ?? profiles[0];
  const choices: Record<string, string> = {
    ...(profile?.[backward ? "backward_seconds" : "forward_seconds"] != null && { time: "Time" }),
    ...(profile?.saved_bytes != null && { saved: "Saved" }),
  };
  const ops = useCosts(path, colour in choices ? profile : undefined).data?.ops;
  if (!ops?.length || !(colour in choices)) return { choices };

  const values = ops.map((op) =>
    colour === "saved" ? op.saved_bytes : op[backward ? "backward" : "forward"]?.median,
  );
  const measure: Measure = {
    of: ({ spans }) =>
      spans
        .flatMap(([first = 0, last = 0]) => values.slice(first, last + 1))
        .reduce<number>((sum, value) => sum + (value ?? 0), 0),
    format: colour === "saved" ? bytes : duration,
  };
  return { choices, measure };
}
