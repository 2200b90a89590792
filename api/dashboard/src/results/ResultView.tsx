import { lazy, Suspense } from "react";
import type { Schema } from "../api/client";
import { whole } from "../lib/format";
import { Empty, Loading, Notice } from "../ui/states";
import "./results.css";
import { ResultTable } from "./ResultTable";
import type { Result } from "./values";

export type Display = Schema<"SavedQuery">["display"];

const DISPLAYS = {
  table: ResultTable,
  graph: lazy(() => import("./ResultGraph")),
  chart: lazy(() => import("./ResultChart")),
};

export function ResultView({ result, display }: { result: Result; display: Display }) {
  const Shown = DISPLAYS[display];
  if (!result.rows.length && !result.truncated)
    return <Empty title="No rows">The query ran, and nothing matched.</Empty>;
  return (
    <>
      {result.truncated && (
        <Notice tone="warn">
          Only the first {whole(result.rows.length)} rows fit the limit. Narrow the query, or page
          it with SKIP and LIMIT.
        </Notice>
      )}
      <Suspense key={display} fallback={<Loading />}>
        <Shown result={result} />
      </Suspense>
    </>
  );
}
