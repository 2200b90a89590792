import { keepPreviousData } from "@tanstack/react-query";
import { ArrowLeftRight, GitCompareArrows } from "lucide-react";
import { useState, type ReactNode } from "react";
import { FIXED } from "../../api/cache";
import { api, type Schema } from "../../api/client";
import { useNumbered } from "../../api/queries";
import { Canvas } from "../../diagram/Canvas";
import { Legend } from "../../diagram/Legend";
import { SaveMenu } from "../../diagram/SaveMenu";
import { parseReference } from "../../lib/reference";
import { useUrl } from "../../lib/url";
import { BlindSpots } from "../../ui/BlindSpots";
import { CopyButton } from "../../ui/inputs";
import { ReferencePicker } from "../../ui/ReferencePicker";
import { Empty, Failure, Loaded, Loading } from "../../ui/states";
import { toggled } from "../../view/opening";
import { useDrawing } from "../../view/useDrawing";
import { ViewNotes, Workbench } from "../../view/Workbench";
import { Changes } from "./Changes";
import { firstChange, legendOf, lookOf } from "./look";

// With no `open` in the address the changes are opened, so "all closed" needs a value of its own.
const NOTHING = "-";
const AFRESH = { open: null, change: null, removed: null };

export default function ComparePage() {
  const [params, update] = useUrl();
  const [a, b] = [params.get("a") ?? "", params.get("b") ?? ""];
  // By number, so that the list and the picture are of one pair while an alias moves.
  const sides = [useNumbered(parseReference(a)), useNumbered(parseReference(b))];
  const [first, second] = sides.map(({ path }) => path && `${path.name}:${path.version}`);
  const { error, refetch } = sides.find(({ query }) => query.error)?.query ?? {};
  const heading = (
    <>
      <h1>Compare</h1>
      <div className="row side">
        <ReferencePicker label="Before" value={a} onChange={(a) => update({ a, ...AFRESH })} />
      </div>
      <button
        className="quiet"
        title="Swap"
        aria-label="Swap"
        onClick={() => update({ a: b, b: a, ...AFRESH })}
      >
        <ArrowLeftRight />
      </button>
      <div className="row side">
        <ReferencePicker label="After" value={b} onChange={(b) => update({ b, ...AFRESH })} />
      </div>
      <span className="end" />
    </>
  );
  if (first && second)
    return <Comparison key={`${first} ${second}`} a={first} b={second} heading={heading} />;
  return (
    <Workbench title="Compare" header={heading}>
      <Failure error={error} retry={refetch} />
      {a && b && !error ? (
        <Loading>Comparing…</Loading>
      ) : (
        <Empty title="Pick two versions" icon={GitCompareArrows}>
          They may belong to one model or to two. You get one graph, coloured by what changed.
        </Empty>
      )}
    </Workbench>
  );
}

function Comparison({ a, b, heading }: { a: string; b: string; heading: ReactNode }) {
  const [params, update] = useUrl();
  const open = params.has("open")
    ? params.getAll("open").map((id) => (id === NOTHING ? "" : id))
    : undefined;
  // The root's path is empty, which an address cannot hold.
  const reveal = params.get("change")?.replace(/^\.$/, "");
  const diff = api.useQuery("get", "/api/v1/diff", { params: { query: { a, b } } }, FIXED);
  const fetched = api.useQuery(
    "get",
    "/api/v1/diff/view",
    { params: { query: { a, b, open, reveal, removed: params.has("removed") } } },
    { ...FIXED, placeholderData: keepPreviousData },
  );
  const { view, layout, busy, error } = useDrawing(fetched);
  const [clicked, setClicked] = useState<string | null>(null);
  const picked = clicked ?? view?.selected ?? undefined;
  const picture = view &&
    layout && { layout, look: lookOf(view, picked), legend: legendOf(view), notes: view.notes };

  function toggle(id: string) {
    const node = view?.nodes.find((each) => each.id === id);
    const next = view && node ? toggled(view, node) : [];
    update({ ...AFRESH, open: next.length ? next : NOTHING });
  }

  const [shows, setShows] = useState(0);
  function show({ path, op, removed }: Schema<"ChangeSite">) {
    setShows(shows + 1);
    setClicked(null);
    const open = view?.open.length ? view.open : NOTHING;
    update({
      open,
      change: op === null ? path || "." : `op:${op}`,
      removed: removed ? "true" : null,
    });
  }

  return (
    <Workbench
      title="Compare"
      busy={busy}
      header={
        <>
          {heading}
          <CopyButton label="Copy a link to this view" text={location.href} />
          {picture && <SaveMenu name={`${a}-to-${b}`.replaceAll(":", "-")} picture={picture} />}
        </>
      }
      panel={
        (view || !error) && (
          <Loaded query={diff}>
            {(diff) => (
              <>
                <BlindSpots spots={diff.blind_spots} />
                <Changes diff={diff} onPick={show} />
              </>
            )}
          </Loaded>
        )
      }
    >
      <Failure error={error} retry={fetched.refetch} />
      {view && picture ? (
        <>
          <ViewNotes notes={view.notes} />
          <Canvas
            layout={picture.layout}
            look={picture.look}
            focus={picked ?? firstChange(view)}
            refocus={shows}
            onSelect={setClicked}
            onToggle={toggle}
          />
          {!diff.data?.identical && <Legend of={picture.legend} />}
        </>
      ) : (
        !error && <Loading>Comparing…</Loading>
      )}
    </Workbench>
  );
}
