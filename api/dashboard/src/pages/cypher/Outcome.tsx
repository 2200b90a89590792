import { useQuery } from "@tanstack/react-query";
import { Terminal } from "lucide-react";
import { FIXED } from "../../api/cache";
import { body, http } from "../../api/client";
import { isBlank, isExplain, splitError } from "../../lib/cypher";
import { duration, plural } from "../../lib/format";
import { ResultView, type Display } from "../../results/ResultView";
import { Segmented } from "../../ui/inputs";
import { Card } from "../../ui/layout";
import { Empty, Loading, Message, Notice } from "../../ui/states";
import { lacksModel, requestOf, type Query } from "./query";

interface OutcomeProps {
  sent: Query;
  /** Changes to run the same query again. */
  attempt: number;
  display: Display;
  onDisplay: (display: Display) => void;
}

export function Outcome({ sent, attempt, display, onDisplay }: OutcomeProps) {
  const { data, error } = useQuery({
    queryKey: ["cypher", sent, attempt],
    async queryFn({ signal }) {
      const started = performance.now();
      const result = await body(http.POST("/api/v1/cypher", { body: requestOf(sent), signal }));
      return { result, seconds: (performance.now() - started) / 1000 };
    },
    enabled: !isBlank(sent.query) && !lacksModel(sent),
    ...FIXED,
    gcTime: 0,
    retry: false,
  });
  if (isBlank(sent.query))
    return (
      <Card>
        <Empty title="Ask the catalog anything" icon={Terminal}>
          Write a query, or pick an example. Queries can only read.
        </Empty>
      </Card>
    );
  if (lacksModel(sent))
    return (
      <Notice tone="accent">
        This query is about one model. Pick it above, and it becomes <code>$graph</code>.
      </Notice>
    );
  // A syntax error points at its position, which needs letters of one width and unwrapped lines.
  if (error)
    return (
      <Notice tone="bad">
        <QueryError message={error.message} />
      </Notice>
    );
  if (!data)
    return (
      <Card>
        <Loading>Running…</Loading>
      </Card>
    );
  if (isExplain(sent.query))
    return (
      <Notice tone="accent">
        The query is valid. <code>EXPLAIN</code> does not run it, and its plan is not shown here.
      </Notice>
    );
  const actions = (
    <>
      <span className="muted small">
        {plural(data.result.rows.length, "row")} in {duration(data.seconds)}
      </span>
      <Segmented
        label="Show as"
        options={{ table: "Table", graph: "Graph", chart: "Chart" }}
        value={display}
        onChange={onDisplay}
      />
    </>
  );
  return (
    <Card title="Result" className="outcome" actions={actions} flush>
      <ResultView result={data.result} display={display} />
    </Card>
  );
}

function QueryError({ message }: { message: string }) {
  const { words, pointed } = splitError(message);
  return (
    <>
      <Message>{words}</Message>
      {pointed && (
        <pre className="pointed" tabIndex={0}>
          {pointed}
        </pre>
      )}
    </>
  );
}
