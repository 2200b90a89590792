import { skipToken, useQuery } from "@tanstack/react-query";
import { layOut } from "./layout";
import type { Diagram } from "./types";

/** A diagram's layout. Equal diagrams share one, so selecting a node moves nothing. */
export function useLayout(diagram: Diagram | undefined) {
  return useQuery({
    queryKey: ["layout", diagram],
    queryFn: diagram ? ({ signal }) => layOut(diagram, signal) : skipToken,
    staleTime: "static",
    refetchInterval: false,
    structuralSharing: false,
    retry: false,
  });
}
