import { keepPreviousData } from "@tanstack/react-query";
import { type ReactNode, useEffect, useMemo, useState } from "react";
import { Link, useLocation } from "react-router";
import { FIXED } from "../../api/cache";
import { api, type VersionPath } from "../../api/client";
import { useFindings } from "../../api/queries";
import { Canvas } from "../../diagram/Canvas";
import { Legend } from "../../diagram/Legend";
import { SaveMenu } from "../../diagram/SaveMenu";
import { errorsAt, errorsOf } from "../../lib/findings";
import { BlindSpots } from "../../ui/BlindSpots";
import { Empty, Failure, Loading } from "../../ui/states";
import { soleModule, toggled, withInsides } from "../../view/opening";
import type { ViewNode } from "../../view/toDiagram";
import { useDrawing } from "../../view/useDrawing";
import { ViewNotes, Workbench } from "../../view/Workbench";
import { useMeasure } from "../cost/useMeasure";
import { Channels, useChannels } from "./Channels";
import { Errors } from "./Errors";
import { channelMarks, lookOf, marksOf } from "./look";
import { Selection } from "./Selection";
import { isEveryCall, selecting, useGraphState } from "./state";
import { Toolbar } from "./Toolbar";
import { useRelated } from "./useRelated";

interface GraphViewProps {
  /** By number, so that every answer is about one graph. */
  path: VersionPath;
  heading: ReactNode;
  /** The side panel while nothing is selected. */
  summary: ReactNode;
  notice?: ReactNode;
  /** False in an exported file, which holds the graph and nothing else. */
  hasServer?: boolean;
}

/** All that works on one graph. */
export function GraphView({ path, heading, summary, notice, hasServer = false }: GraphViewProps) {
  const { pathname, search } = useLocation();
  const state = useGraphState();
  const grad = state.pass === "backward";
  const query = { open: state.open, reveal: state.reveal, grad };
  const fetched = api.useQuery(
    "get",
    "/api/v1/models/{name}/versions/{version}/view",
    { params: { path, query } },
    { ...FIXED, placeholderData: keepPreviousData },
  );
  const findings = useFindings(path, hasServer);
  const errors = useMemo(() => errorsOf(findings.data?.items ?? []), [findings.data]);
  const drawing = useDrawing(fetched, {
    backward: grad,
    hasFigures: state.colour !== "type",
    errors,
  });
  const { view, layout } = drawing;

  // A picture of one box says nothing, so it is opened, unless the user has closed it.
  const [hasToggled, setHasToggled] = useState(false);
  const sole = view && !hasToggled && !state.reveal && !state.node && soleModule(view.nodes);
  useEffect(() => {
    if (sole && !state.open.includes(sole)) state.update({ open: [sole] }, { replace: true });
  }, [sole, state]);

  const find = (id: string | null | undefined) => view?.nodes.find((node) => node.id === id);
  const selected = find(state.node) ?? (state.reveal ? find(view?.selected) : undefined);
  const byChannels = state.light === "channels";
  const module = selected?.kind === "module" ? (selected.name ?? selected.path) : undefined;
  const channels = useChannels(path, byChannels ? module : undefined);
  const lighting = api.useQuery(
    "get",
    "/api/v1/models/{name}/versions/{version}/view/lighting",
    {
      params: {
        path,
        query: { ...query, node: state.node, reach: state.light === "all" ? "all" : "direct" },
      },
    },
    { ...FIXED, enabled: selected !== undefined && !byChannels && !drawing.busy && !drawing.error },
  );
  const related = useRelated(path, selected, state);
  const measured = useMeasure(path, query, state.colour, hasServer);
  const marks =
    view &&
    selected &&
    (byChannels
      ? channels.data && channelMarks(view, selected, channels.data.layers)
      : lighting.data && marksOf(view, lighting.data));
  const painted = view && lookOf(view, selected, state.colour, marks, measured.measure, errors);
  const notes = [...(view?.notes ?? []), ...(measured.note ? [measured.note] : [])];
  // One failure is shown, since the others most often have its cause.
  const failed = drawing.error
    ? { error: drawing.error, refetch: fetched.refetch }
    : ([lighting, findings].find(({ error }) => error) ?? measured.failed);

  // Each change keeps what is open, with what an earlier selection revealed.
  const [picks, setPicks] = useState(0);
  function show(place: { layer?: string; op?: number }) {
    setPicks(picks + 1);
    state.update({ open: view?.open, layer: null, op: null, node: null, ...place });
  }
  const pick = (layer: string | undefined) => show({ layer });
  function toggle(node: ViewNode | undefined) {
    if (!view || !node) return;
    setHasToggled(true);
    const hidesSelection = node.open && selected && withInsides(view, [node.id]).has(selected.id);
    state.update({ open: toggled(view, node), ...(hidesSelection && selecting(node)) });
  }

  return (
    <Workbench
      title={`${path.name}:${path.version}`}
      busy={drawing.busy || measured.isLoading}
      header={
        <>
          {heading}
          {view && layout && painted && (
            <SaveMenu
              name={`${path.name}-${path.version}`}
              picture={{ layout, ...painted, notes }}
            />
          )}
        </>
      }
      toolbar={
        <Toolbar
          path={path}
          state={state}
          view={view}
          measures={measured.choices}
          hasServer={hasServer}
          onPick={pick}
        />
      }
      panel={
        view && (
          <>
            <Errors
              errors={selected ? errorsAt({ ...selected, open: false }, errors) : errors}
              onPick={show}
            />
            <BlindSpots spots={view.blind_spots} onPick={pick} />
            {selected ? (
              <Selection
                key={selected.id}
                path={path}
                node={selected}
                everyCallOf={isEveryCall(selected, state.layer) ? state.layer : undefined}
                cost={measured.costOf(selected)}
                related={related}
                onPick={pick}
              >
                {byChannels && (
                  <Channels query={module === undefined ? undefined : channels} onPick={pick} />
                )}
              </Selection>
            ) : (
              summary
            )}
          </>
        )
      }
    >
      {failed ? <Failure error={failed.error} retry={failed.refetch} /> : notice}
      {view && layout && painted && !sole ? (
        <>
          <ViewNotes notes={notes} />
          <Canvas
            layout={layout}
            look={painted.look}
            focus={selected?.id}
            refocus={picks}
            onSelect={(id) =>
              (id ?? state.reveal ?? state.node) &&
              state.update({ open: view.open, ...selecting(find(id)) }, { replace: true })
            }
            onToggle={(id) => toggle(find(id))}
          />
          <Legend of={painted.legend} />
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
