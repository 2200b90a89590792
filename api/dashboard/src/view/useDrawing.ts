import { useMemo, useState } from "react";
import type { Layout } from "../diagram/types";
import { useLayout } from "../diagram/useLayout";
import { toDiagram, type DrawingOptions, type View } from "./toDiagram";

interface Fetched {
  data: View | undefined;
  error: unknown;
  isPlaceholderData: boolean;
}

/** A view with its layout. The two change together, so the last pair stays until the next is whole. */
export function useDrawing(
  fetched: Fetched,
  { backward, hasFigures, errors }: DrawingOptions = {},
) {
  const next = fetched.isPlaceholderData ? undefined : fetched.data;
  const placed = useLayout(
    useMemo(
      () => next && toDiagram(next, { backward, hasFigures, errors }),
      [next, backward, hasFigures, errors],
    ),
  );
  const [drawn, setDrawn] = useState<{ view?: View; layout?: Layout }>({});
  if (next && placed.data && (drawn.view !== next || drawn.layout !== placed.data))
    setDrawn({ view: next, layout: placed.data });
  const error = (fetched.data ? null : fetched.error) ?? placed.error;
  return { ...drawn, error, busy: !error && (!next || drawn.view !== next) };
}
