import { X } from "lucide-react";
import type { ReactNode } from "react";
import type { Schema, VersionPath } from "../../api/client";
import { useTree } from "../../api/queries";
import { bytes, duration, flopsInWords, moduleName, whole } from "../../lib/format";
import { Breakable } from "../../ui/Breakable";
import { Facts, Group } from "../../ui/layout";
import { OpDetails } from "../../ui/OpDetails";
import { Settings } from "../../ui/Settings";
import { ShapeText } from "../../ui/ShapeText";
import { Loaded } from "../../ui/states";
import { nameOf, type ViewNode } from "../../view/toDiagram";
import { RelatedCypher, RelatedList } from "./RelatedList";
import type { Related } from "./useRelated";

interface SelectionProps {
  path: VersionPath;
  node: ViewNode;
  /** The module's name, where all its calls are selected and `node` is only the first. */
  everyCallOf?: string;
  cost?: Schema<"NodeCost">;
  related: Related;
  /** Stands in for the lists of neighbours. */
  children?: ReactNode;
  onPick: (layer: string | undefined) => void;
}

function describe({ kind, type, repeat, name, call, op, expandable }: ViewNode) {
  if (kind === "run") return `${type}, repeated ${repeat} times`;
  if (kind === "loop")
    return `${repeat === 1 ? "One step" : `${repeat} steps`} of a loop over ${type}`;
  if (kind === "ops")
    return expandable ? `${repeat} ops in a row` : "Close a module to make room for them.";
  if (kind === "op") return `Op ${op}`;
  if (kind === "module")
    return call === null || (name && !name.includes("#"))
      ? type
      : `${type}, call ${name?.split("#").at(-1) ?? call}`;
  return `Model ${kind}`;
}

type Totals = Pick<ViewNode, "params" | "flops" | "uncounted_ops" | "output_bytes">;

const totals = ({ params, flops, uncounted_ops, output_bytes }: Totals) => ({
  Parameters: params > 0 && whole(params),
  FLOPs: flops + uncounted_ops > 0 && flopsInWords(flops, uncounted_ops),
  Activations: output_bytes > 0 && bytes(output_bytes),
});

const CALLS_LINKED = 12;

interface EveryCallProps extends Pick<SelectionProps, "path" | "onPick"> {
  name: string;
  module: string;
}

/** A module's totals, as its row of the module tree has them, and a link to each call. */
function EveryCall({ path, name, module, onPick }: EveryCallProps) {
  return (
    <Loaded query={useTree(path)}>
      {({ items }) => {
        const row = items.find((each) => each.path === module);
        if (!row) return null;
        // Each name of a shared module numbers its own calls.
        const linked = row.aliases.length ? 0 : Math.min(row.calls, CALLS_LINKED);
        const calls = (
          <span className="row wrap">
            {whole(row.calls)}
            {Array.from({ length: linked }, (_, call) => (
              <button key={call} className="link mono" onClick={() => onPick(`${name}#${call}`)}>
                #{call}
              </button>
            ))}
          </span>
        );
        return <Facts of={{ Calls: calls, ...totals(row) }} />;
      }}
    </Loaded>
  );
}

export function Selection({
  path,
  node,
  everyCallOf,
  cost,
  related,
  onPick,
  children,
}: SelectionProps) {
  return (
    <>
      <div>
        <div className="row">
          <h2 className="grow break">
            <Breakable>
              {everyCallOf ?? ((node.kind === "module" && node.name) || nameOf(node))}
            </Breakable>
          </h2>
          <button
            className="quiet"
            aria-label="Clear the selection"
            onClick={() => onPick(undefined)}
          >
            <X />
          </button>
        </div>
        <p className="muted break">
          {everyCallOf ? `${node.type}, all its calls` : describe(node)}
        </p>
        {node.source && (
          <p className="source" title="Source line">
            <Breakable>{node.source}</Breakable>
          </p>
        )}
      </div>
      {everyCallOf ? (
        <EveryCall path={path} name={everyCallOf} module={node.path} onPick={onPick} />
      ) : (
        <Facts
          of={{
            Module: node.kind === "op" && <code>{moduleName(node.path)}</code>,
            Shape: node.shape && <ShapeText example={node.shape} symbolic={node.symbolic_shape} />,
            ...totals(node),
            "Forward time": Boolean(cost?.forward_seconds) && duration(cost?.forward_seconds),
            "Backward time": Boolean(cost?.backward_seconds) && duration(cost?.backward_seconds),
            Saved: Boolean(cost?.saved_bytes) && bytes(cost?.saved_bytes),
          }}
        />
      )}
      {children}
      {related.source && <RelatedList {...related.source} colour="var(--teal)" onPick={onPick} />}
      {related.target && <RelatedList {...related.target} colour="var(--orange)" onPick={onPick} />}
      {node.kind === "op" && node.op !== null && <OpDetails path={path} index={node.op} />}
      {Object.keys(node.settings).length > 0 && (
        <Group title={node.kind === "op" ? "Arguments" : "Settings"}>
          <Settings of={node.settings} />
        </Group>
      )}
      <RelatedCypher path={path} related={related} />
    </>
  );
}
