import { keepPreviousData } from "@tanstack/react-query";
import { Link, useLocation, useNavigate, useParams } from "react-router";
import { api } from "../../api/client";
import { Canvas } from "../../diagram/Canvas";
import { Legend } from "../../diagram/Legend";
import { SaveMenu } from "../../diagram/SaveMenu";
import { graphLink, modelLink } from "../../lib/url";
import { BlindSpots } from "../../ui/BlindSpots";
import { CopyButton } from "../../ui/inputs";
import { Empty, Failure, Loading } from "../../ui/states";
import { VersionSelect } from "../../ui/VersionSelect";
import { toggled, withInsides } from "../../view/opening";
import type { ViewNode } from "../../view/toDiagram";
import { useDrawing } from "../../view/useDrawing";
import { ViewNotes, Workbench } from "../../view/Workbench";
import { lookOf } from "./look";
import { Selection } from "./Selection";
import { useGraphState } from "./state";
import { Summary } from "./Summary";
import { Toolbar } from "./Toolbar";
import { useRelated } from "./useRelated";

export default function GraphPage() {
  const { name = "", version = "" } = useParams();
  const path = { name, version };
  const { search } = useLocation();
  const navigate = useNavigate();
  const state = useGraphState();
  const grad = state.pass === "backward";
  const fetched = api.useQuery(
    "get",
    "/api/v1/models/{name}/versions/{version}/view",
    { params: { path, query: { open: state.open, reveal: state.layer, grad } } },
    { placeholderData: keepPreviousData },
  );
  const drawing = useDrawing(fetched, grad);
  const { view, layout } = drawing;

  const find = (id: string | null | undefined) => view?.nodes.find((node) => node.id === id);
  const selected = find(state.node) ?? (state.layer ? find(view?.selected) : undefined);
  const related = useRelated(path, selected, state);
  const painted = view && lookOf(view, selected, state, related);

  // Each change keeps what is open, with what an earlier selection revealed.
  const pick = (layer: string | undefined) => state.update({ open: view?.open, layer, node: null });
  const selecting = (node: ViewNode | undefined) => ({
    layer: node?.kind === "module" ? node.path : null,
    node: node?.kind === "module" && node.call === null ? null : node?.id,
  });
  function toggle(node: ViewNode | undefined) {
    if (!view || !node) return;
    const hidesSelection = node.open && selected && withInsides(view, [node.id]).has(selected.id);
    state.update({ open: toggled(view, node), ...(hidesSelection && selecting(node)) });
  }

  return (
    <Workbench
      title={`${name}:${version}`}
      busy={drawing.busy}
      header={
        <>
          <h1>
            <Link to={modelLink(name, { version })}>{name}</Link>
          </h1>
          <VersionSelect
            name={name}
            value={version}
            onChange={(other) => navigate(graphLink(name, other) + search)}
          />
          <span className="end" />
          <CopyButton label="Copy a link to this view" text={location.href} />
          {layout && painted && (
            <SaveMenu name={`${name}-${version}`} layout={layout} look={painted.look} />
          )}
        </>
      }
      toolbar={<Toolbar path={path} state={state} view={view} onPick={pick} />}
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
              <Summary path={path} />
            )}
          </>
        )
      }
    >
      {drawing.error ? (
        <>
          <Failure error={drawing.error} retry={fetched.refetch} />
          <Empty
            title="No graph to show"
            action={
              <Link className="button" to={search ? graphLink(name, version) : "/models"}>
                {search ? "Show the whole graph" : "Search the models"}
              </Link>
            }
          />
        </>
      ) : view && layout && painted ? (
        <>
          <ViewNotes view={view} />
          <Canvas
            layout={layout}
            look={painted.look}
            focus={selected?.id}
            legend={<Legend of={painted.legend} />}
            onSelect={(id) =>
              (id ?? selected) &&
              state.update({ open: view.open, ...selecting(find(id)) }, { replace: true })
            }
            onToggle={(id) => toggle(find(id))}
          />
        </>
      ) : (
        <Loading>Laying out the graph…</Loading>
      )}
    </Workbench>
  );
}
