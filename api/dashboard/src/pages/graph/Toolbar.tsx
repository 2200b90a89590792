import { ChevronsDownUp, ChevronsUpDown } from "lucide-react";
import type { VersionPath } from "../../api/client";
import { Segmented } from "../../ui/inputs";
import { deeper } from "../../view/opening";
import type { View } from "../../view/toDiagram";
import { LayerSearch } from "../../ui/LayerSearch";
import type { GraphState } from "./state";

interface ToolbarProps {
  path: VersionPath;
  state: GraphState;
  view: View | undefined;
  /** The colourings that a profile adds. */
  measures: Record<string, string>;
  hasServer: boolean;
  onPick: (layer: string) => void;
}

export function Toolbar({ path, state, view, measures, hasServer, onPick }: ToolbarProps) {
  const { update } = state;
  const next = view && deeper(view);
  return (
    <>
      <LayerSearch path={path} onPick={onPick} />
      <button
        title="Open one more level"
        aria-label="Open one more level"
        disabled={next?.length === view?.open.length}
        onClick={() => update({ open: next })}
      >
        <ChevronsUpDown />
      </button>
      <button
        title="Close all"
        aria-label="Close all"
        disabled={!view?.open.length}
        onClick={() => update({ open: null, layer: null, op: null, node: null })}
      >
        <ChevronsDownUp />
      </button>
      <div className="row wrap end options">
        <Segmented
          label="Pass"
          options={{ forward: "Forward", backward: "Backward" }}
          value={state.pass}
          onChange={(pass) => update({ pass })}
        />
        <Segmented<string>
          label="Light"
          options={{
            direct: "Neighbours",
            all: "Up and downstream",
            ...(hasServer && { channels: "Channels" }),
          }}
          value={state.light}
          onChange={(light) => update({ light })}
        />
        <span className="muted small" aria-hidden>
          Colour
        </span>
        <Segmented<string>
          label="Colour by"
          options={{
            type: "Type",
            params: "Parameters",
            flops: "FLOPs",
            memory: "Memory",
            ...measures,
          }}
          value={state.colour}
          onChange={(colour) => update({ colour })}
        />
      </div>
    </>
  );
}
