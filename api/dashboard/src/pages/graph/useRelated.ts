import { useQuery } from "@tanstack/react-query";
import { http, type VersionPath } from "../../api/client";
import { allPages, LARGEST_PAGE } from "../../api/pages";
import type { ViewNode } from "../../view/toDiagram";
import type { GraphState } from "./state";

const TITLES = {
  forward: {
    feeders: "Feeders",
    consumers: "Consumers",
    upstream: "Upstream",
    downstream: "Downstream",
  },
  backward: {
    feeders: "Gradients come from",
    consumers: "Gradients go to",
    upstream: "All gradient sources",
    downstream: "All gradient targets",
  },
};

function useQuestion(
  path: VersionPath,
  question: keyof typeof TITLES.forward,
  of: string,
  pass: GraphState["pass"],
) {
  const query = useQuery({
    queryKey: [question, path, of, pass],
    queryFn: () =>
      allPages((cursor) =>
        http.GET(`/api/v1/models/{name}/versions/{version}/${question}`, {
          params: { path, query: { of, grad: pass === "backward", cursor, limit: LARGEST_PAGE } },
        }),
      ),
    enabled: of !== "",
  });
  return { title: TITLES[pass][question], query };
}

/** What flows into the selected module, and what it flows into, as Cypher answers it. */
export function useRelated(path: VersionPath, node: ViewNode | undefined, state: GraphState) {
  const direct = state.light === "direct";
  const of = node?.kind === "module" ? node.path : "";
  return {
    source: useQuestion(path, direct ? "feeders" : "upstream", of, state.pass),
    target: useQuestion(path, direct ? "consumers" : "downstream", of, state.pass),
  };
}

export type Related = ReturnType<typeof useRelated>;
