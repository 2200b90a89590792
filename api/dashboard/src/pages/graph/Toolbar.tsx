import { ChevronsDownUp, ChevronsUpDown } from "lucide-react";
import type { VersionPath } from "../../api/client";
import { Segmented } from "../../ui/inputs";
import { deeper } from "../../view/opening";
import type { View } from "../../view/toDiagram";
import { LayerSearch } from "../../ui/LayerSearch";
import type { GraphState } from "./state";

const COLOURINGS = { type: "type", params: "parameters", flops: "FLOPs", memory: "activations" };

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
        <select
          aria-label="Colour by"
          value={state.colour}
          onChange={({ target }) => update({ colour: target.value })}
        >
          {Object.entries({ ...COLOURINGS, ...measures }).map(([value, name]) => (
            <option key={value} value={value}>
              Colour: {name}
            </option>
          ))}
        </select>
      </div>
    </>
  );
}
