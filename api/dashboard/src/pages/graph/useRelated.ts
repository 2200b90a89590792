import { skipToken, useQuery } from "@tanstack/react-query";
import { FIXED } from "../../api/cache";
import { http, type VersionPath } from "../../api/client";
import { allPages, LARGEST_PAGE } from "../../api/pages";
import type { ViewNode } from "../../view/toDiagram";
import { isEveryCall, type GraphState } from "./state";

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

interface Subject {
  of: string;
  by?: "call";
}

function useQuestion(
  path: VersionPath,
  question: keyof typeof TITLES.forward,
  subject: Subject | undefined,
  pass: GraphState["pass"],
) {
  const query = useQuery({
    queryKey: [question, path, subject, pass],
    queryFn: subject
      ? () =>
          allPages((cursor) =>
            http.GET(`/api/v1/models/{name}/versions/{version}/${question}`, {
              params: {
                path,
                query: { ...subject, grad: pass === "backward", cursor, limit: LARGEST_PAGE },
              },
            }),
          )
      : skipToken,
    ...FIXED,
  });
  return subject && { title: TITLES[pass][question], query };
}

/** What to ask about a node. A name without `#k` in the address stands for all its calls. */
function subjectOf(node: ViewNode | undefined, layer: string | undefined): Subject | undefined {
  if (node?.name) return { of: layer && isEveryCall(node, layer) ? layer : node.name, by: "call" };
  return node?.kind === "module" ? { of: node.path } : undefined;
}

/** What flows into the selection, and what it flows into, as Cypher answers it. */
export function useRelated(path: VersionPath, node: ViewNode | undefined, state: GraphState) {
  const direct = state.light === "direct";
  const subject = state.light === "channels" ? undefined : subjectOf(node, state.layer);
  const [first, last] = state.pass === "forward" ? ["input", "output"] : ["output", "input"];
  const unless = (kind: string) => (node?.kind === kind ? undefined : subject);
  return {
    source: useQuestion(path, direct ? "feeders" : "upstream", unless(first), state.pass),
    target: useQuestion(path, direct ? "consumers" : "downstream", unless(last), state.pass),
  };
}

export type Related = ReturnType<typeof useRelated>;
