import { FIXED } from "../../api/cache";
import { api, type VersionPath } from "../../api/client";
import { bytes, duration } from "../../lib/format";
import type { ViewNode } from "../../view/toDiagram";
import { useProfile } from "./costs";

/** A figure from a profile, by which to colour the graph. */
export interface Measure {
  of: (node: ViewNode) => number;
  format: (value: number) => string;
}

interface ViewQuery {
  open: string[];
  reveal?: string;
  grad: boolean;
}

/** What a version's profile adds to a view of its graph. The server gives every figure. */
export function useMeasure(path: VersionPath, view: ViewQuery, colour: string, enabled: boolean) {
  const { profiles, profile } = useProfile(path, enabled);
  const costs = api.useQuery(
    "get",
    "/api/v1/models/{name}/versions/{version}/view/costs",
    { params: { path, query: { ...view, device: profile?.device } }, made: profile?.created_at },
    { ...FIXED, enabled: profile !== undefined },
  );
  const nodes = costs.data?.nodes;
  const pass = view.grad ? "backward" : "forward";
  const figures = {
    time: {
      key: `${pass}_seconds`,
      name: "time",
      words: `Time of the ${pass} pass`,
      format: duration,
    },
    saved: {
      key: "saved_bytes",
      name: "saved memory",
      words: "Memory saved for backward",
      format: bytes,
    },
  } as const;
  const wanted = colour === "time" || colour === "saved" ? figures[colour] : undefined;
  const failed = [profiles, costs].find(({ error, data }) => error && !data);
  const where =
    profile && `on ${profile.device}${profile.batch ? `, at batch ${profile.batch}` : ""}`;

  function note() {
    if (!wanted || !profiles.data) return undefined;
    if (profile?.[wanted.key] == null) return `${wanted.words}: not measured.`;
    if (nodes && !Object.keys(nodes).length)
      return `${wanted.words}: not shown, since the profile ran other ops. See the Cost tab.`;
    return `${wanted.words} ${where}: ${wanted.format(profile[wanted.key])} in all.`;
  }
  const measure: Measure | undefined = wanted && {
    of: ({ id }) => nodes?.[id]?.[wanted.key] ?? 0,
    format: wanted.format,
  };
  return {
    /** The colourings on offer, with their labels. */
    choices: Object.fromEntries(
      Object.entries(figures)
        .filter(([, figure]) => figure === wanted || profile?.[figure.key] != null)
        .map(([key, { name }]) => [key, name]),
    ),
    measure,
    note: note(),
    costOf: ({ id }: ViewNode) => nodes?.[id],
    isLoading: wanted !== undefined && (profiles.isLoading || costs.isLoading),
    failed,
  };
}
