import { keepPreviousData } from "@tanstack/react-query";
import { ArrowLeftRight, GitCompareArrows } from "lucide-react";
import { useState } from "react";
import { api } from "../../api/client";
import { Canvas } from "../../diagram/Canvas";
import { Legend } from "../../diagram/Legend";
import { SaveMenu } from "../../diagram/SaveMenu";
import type { Look } from "../../diagram/types";
import { count } from "../../lib/format";
import { useUrl } from "../../lib/url";
import { BlindSpots } from "../../ui/BlindSpots";
import { CopyButton } from "../../ui/inputs";
import { ReferencePicker } from "../../ui/ReferencePicker";
import { Empty, Failure, Loaded, Loading } from "../../ui/states";
import { nodesFor, toggled } from "../../view/opening";
import type { View } from "../../view/toDiagram";
import { useDrawing } from "../../view/useDrawing";
import { ViewNotes, Workbench } from "../../view/Workbench";
import { Changes } from "./Changes";

const LEGEND = {
  Added: "var(--good)",
  Removed: "var(--bad)",
  Changed: "var(--warn)",
  Renamed: "var(--blue)",
};
// With no `open` in the address the changes are opened, so "all closed" needs a value of its own.
const NOTHING = "-";

function lookOf(view: View, picked: string | undefined): Look {
  const nodes = new Map(view.nodes.map((node) => [node.id, node]));
  return {
    node(id) {
      const { change, params } = nodes.get(id) ?? {};
      return {
        mark: change ?? undefined,
        halo: id === picked,
        figure: params ? count(params) : "",
      };
    },
    edge: (index) => view.edges[index]?.change ?? undefined,
  };
}

export default function ComparePage() {
  const [params] = useUrl();
  const [a, b] = [params.get("a") ?? "", params.get("b") ?? ""];
  return <Comparison key={`${a} ${b}`} a={a} b={b} />;
}

function Comparison({ a, b }: { a: string; b: string }) {
  const [params, update] = useUrl();
  const enabled = a !== "" && b !== "";
  const open = params.has("open")
    ? params.getAll("open").map((id) => (id === NOTHING ? "" : id))
    : undefined;
  const diff = api.useQuery("get", "/api/v1/diff", { params: { query: { a, b } } }, { enabled });
  const fetched = api.useQuery(
    "get",
    "/api/v1/diff/view",
    { params: { query: { a, b, open } } },
    { enabled, placeholderData: keepPreviousData },
  );
  const { view, layout, busy, error } = useDrawing(fetched);
  const [picked, setPicked] = useState<string>();
  const look = view && lookOf(view, picked);
  const firstChange = view?.nodes.find(({ change }) => change && change !== "inside");

  function toggle(id: string) {
    const node = view?.nodes.find((each) => each.id === id);
    const next = view && node ? toggled(view, node) : [];
    update({ open: next.length ? next : NOTHING });
  }

  return (
    <Workbench
      title="Compare"
      busy={enabled && busy}
      header={
        <>
          <h1>Compare</h1>
          <ReferencePicker label="Before" value={a} onChange={(a) => update({ a, open: null })} />
          <button
            className="quiet"
            title="Swap"
            aria-label="Swap"
            onClick={() => update({ a: b, b: a, open: null })}
          >
            <ArrowLeftRight />
          </button>
          <ReferencePicker label="After" value={b} onChange={(b) => update({ b, open: null })} />
          <span className="end" />
          {layout && look && (
            <>
              <CopyButton label="Copy a link to this view" text={location.href} />
              <SaveMenu name={`${a}-to-${b}`.replace(/[:@]/g, "-")} layout={layout} look={look} />
            </>
          )}
        </>
      }
      panel={
        enabled &&
        !error && (
          <Loaded query={diff}>
            {(diff) => (
              <>
                <BlindSpots spots={diff.blind_spots} />
                <Changes
                  diff={diff}
                  onPick={(path) => setPicked(view && nodesFor(view)(path)[0]?.id)}
                />
              </>
            )}
          </Loaded>
        )
      }
    >
      {!enabled ? (
        <Empty title="Pick two versions" icon={GitCompareArrows}>
          They may belong to one model or to two. You get one graph, coloured by what changed.
        </Empty>
      ) : error ? (
        <Failure error={error} retry={fetched.refetch} />
      ) : view && layout && look ? (
        <>
          <ViewNotes view={view} />
          <Canvas
            layout={layout}
            look={look}
            focus={picked ?? firstChange?.id}
            legend={<Legend of={LEGEND} />}
            onSelect={(id) => id && setPicked(id)}
            onToggle={toggle}
          />
        </>
      ) : (
        <Loading>Comparing…</Loading>
      )}
    </Workbench>
  );
}
