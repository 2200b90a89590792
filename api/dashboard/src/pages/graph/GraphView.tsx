import { keepPreviousData } from "@tanstack/react-query";
import { type ReactNode, useEffect, useState } from "react";
import { Link, useLocation } from "react-router";
import { FIXED } from "../../api/cache";
import { api, type VersionPath } from "../../api/client";
import { Canvas } from "../../diagram/Canvas";
import { Legend } from "../../diagram/Legend";
import { SaveMenu } from "../../diagram/SaveMenu";
import { BlindSpots } from "../../ui/BlindSpots";
import { Empty, Failure, Loading } from "../../ui/states";
import { soleModule, toggled, withInsides } from "../../view/opening";
import type { ViewNode } from "../../view/toDiagram";
import { useDrawing } from "../../view/useDrawing";
import { ViewNotes, Workbench } from "../../view/Workbench";
import { useMeasure } from "../cost/useMeasure";
import { lookOf } from "./look";
import { Selection } from "./Selection";
import { selecting, useGraphState } from "./state";
import { Toolbar } from "./Toolbar";
import { useRelated } from "./useRelated";

interface GraphViewProps {
  /** By number, so that every answer is about one graph. */
  path: VersionPath;
  heading: ReactNode;
  /** The side panel while nothing is selected. */
  summary: ReactNode;
  notice?: ReactNode;
}

/** All that works on one graph. */
export function GraphView({ path, heading, summary, notice }: GraphViewProps) {
  const { pathname, search } = useLocation();
  const state = useGraphState();
  const grad = state.pass === "backward";
  const query = { open: state.open, reveal: state.layer, grad };
  const fetched = api.useQuery(
    "get",
    "/api/v1/models/{name}/versions/{version}/view",
    { params: { path, query } },
    { ...FIXED, placeholderData: keepPreviousData },
  );
  const drawing = useDrawing(fetched, grad);
  const { view, layout } = drawing;

  // A picture of one box says nothing, so it is opened, unless the user has closed it.
  const [hasToggled, setHasToggled] = useState(false);
  const sole = view && !hasToggled && !state.layer && !state.node && soleModule(view.nodes);
  useEffect(() => {
    if (sole && !state.open.includes(sole)) state.update({ open: [sole] }, { replace: true });
  }, [sole, state]);

  const find = (id: string | null | undefined) => view?.nodes.find((node) => node.id === id);
  const selected = find(state.node) ?? (state.layer ? find(view?.selected) : undefined);
  const lighting = api.useQuery(
    "get",
    "/api/v1/models/{name}/versions/{version}/view/lighting",
    { params: { path, query: { ...query, node: state.node, reach: state.light } } },
    { ...FIXED, enabled: selected !== undefined && !drawing.busy && !drawing.error },
  );
  const related = useRelated(path, selected, state);
  const { choices, measure } = useMeasure(path, state.colour, grad);
  const painted = view && lookOf(view, selected, state.colour, lighting.data, measure);

  // Each change keeps what is open, with what an earlier selection revealed.
  const pick = (layer: string | undefined) => state.update({ open: view?.open, layer, node: null });
  function toggle(node: ViewNode | undefined) {
    if (!view || !node) return;
    setHasToggled(true);
    const hidesSelection = node.open && selected && withInsides(view, [node.id]).has(selected.id);
    state.update({ open: toggled(view, node), ...(hidesSelection && selecting(node)) });
  }

  return (
    <Workbench
      title={`${path.name}:${path.version}`}
      busy={drawing.busy}
      header={
        <>
          {heading}
          {view && layout && painted && (
            <SaveMenu
              name={`${path.name}-${path.version}`}
              picture={{ layout, ...painted, notes: view.notes }}
            />
          )}
        </>
      }
      toolbar={<Toolbar path={path} state={state} view={view} measures={choices} onPick={pick} />}
      panel={
        view && (
          <>
            <BlindSpots spots={view.blind_spots} onPick={pick} />
            {selected ? (
              <Selection
                key={selected.id}
                path={path}
                node={selected}
                related={related}
                onPick={pick}
              />
            ) : (
              summary
            )}
          </>
        )
      }
    >
      {notice}
      <Failure
        error={drawing.error ?? lighting.error}
        retry={drawing.error ? fetched.refetch : lighting.refetch}
      />
      {view && layout && painted && !sole ? (
        <>
          <ViewNotes view={view} />
          <Canvas
            layout={layout}
            look={painted.look}
            focus={selected?.id}
            legend={<Legend of={painted.legend} />}
            onSelect={(id) =>
              (id ?? state.layer ?? state.node) &&
              state.update({ open: view.open, ...selecting(find(id)) }, { replace: true })
            }
            onToggle={(id) => toggle(find(id))}
          />
        </>
      ) : drawing.error ? (
        <Empty
          title="No graph to show"
          action={
            search && (
              <Link className="button" to={pathname}>
                Show the whole graph
              </Link>
            )
          }
        />
      ) : (
        <Loading>Laying out the graph…</Loading>
      )}
    </Workbench>
  );
}
