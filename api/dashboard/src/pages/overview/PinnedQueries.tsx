import { useQuery } from "@tanstack/react-query";
import { Link } from "react-router";
import { REFRESH } from "../../api/cache";
import { body, http } from "../../api/client";
import { editorLink, needsModel, useSavedQueries, type SavedQuery } from "../../api/saved";
import { ResultView } from "../../results/ResultView";
import { Card } from "../../ui/layout";
import { PinButton } from "../../ui/PinButton";
import { Empty, Failure, Loaded } from "../../ui/states";
import { Badge } from "../../ui/values";

// The server runs only a few queries at once, so the overview's take turns.
let turn: Promise<unknown> = Promise.resolve();

function inTurn<T>(work: () => Promise<T>) {
  const done = turn.then(work, work);
  turn = done;
  return done;
}

export function PinnedQueries() {
  const { data, error, refetch } = useSavedQueries();
  const pinned = data?.filter((saved) => saved.pinned) ?? [];
  if (error && !data)
    return <Failure error={`The pinned queries did not load. ${error.message}`} retry={refetch} />;
  return (
    pinned.length > 0 && (
      <div className="grid pinned">
        {pinned.map((saved) => (
          <Pinned key={saved.name} saved={saved} />
        ))}
      </div>
    )
  );
}

function Pinned({ saved }: { saved: SavedQuery }) {
  const { query, parameters, model } = saved;
  const result = useQuery({
    queryKey: ["pinned", query, parameters, model],
    queryFn: ({ signal }) =>
      inTurn(() =>
        body(http.POST("/api/v1/cypher", { body: { query, parameters, model }, signal })),
      ),
    enabled: !needsModel(saved),
    refetchInterval: REFRESH.rarely,
    staleTime: REFRESH.seldom,
  });
  return (
    <Card
      title={saved.name}
      flush
      actions={
        <>
          <Link className="small" to={editorLink(saved)}>
            Open in the editor
          </Link>
          {saved.can_manage && <PinButton saved={saved} />}
        </>
      }
    >
      {(model || saved.description) && (
        <p className="caption muted small break">
          {model && <Badge>{model}</Badge>} {saved.description}
        </p>
      )}
      {needsModel(saved) ? (
        <Empty title="No model is set">Open it in the editor, pick a model, and update it.</Empty>
      ) : (
        <Loaded query={result}>
          {(result) => <ResultView result={result} display={saved.display} />}
        </Loaded>
      )}
    </Card>
  );
}
