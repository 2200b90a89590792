import { X } from "lucide-react";
import type { VersionPath } from "../../api/client";
import { bytes, flopsInWords, moduleName, shape, whole } from "../../lib/format";
import { Breakable } from "../../ui/Breakable";
import { Facts, Group } from "../../ui/layout";
import { OpDetails } from "../../ui/OpDetails";
import { Settings } from "../../ui/Settings";
import { nameOf, type ViewNode } from "../../view/toDiagram";
import { RelatedCypher, RelatedList } from "./RelatedList";
import type { Related } from "./useRelated";

interface SelectionProps {
  path: VersionPath;
  node: ViewNode;
  related: Related;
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

export function Selection({ path, node, related, onPick }: SelectionProps) {
  return (
    <>
      <div>
        <div className="row">
          <h2 className="grow break">
            <Breakable>{node.kind === "module" && node.name ? node.name : nameOf(node)}</Breakable>
          </h2>
          <button
            className="quiet"
            aria-label="Clear the selection"
            onClick={() => onPick(undefined)}
          >
            <X />
          </button>
        </div>
        <p className="muted break">{describe(node)}</p>
        {node.source && (
          <p className="source" title="Source line">
            <Breakable>{node.source}</Breakable>
          </p>
        )}
      </div>
      <Facts
        of={{
          Module: node.kind === "op" && <code>{moduleName(node.path)}</code>,
          Shape: node.shape && <code>{shape(node.shape)}</code>,
          Parameters: node.params > 0 && whole(node.params),
          FLOPs:
            node.flops + node.uncounted_ops > 0 && flopsInWords(node.flops, node.uncounted_ops),
          Activations: node.output_bytes > 0 && bytes(node.output_bytes),
        }}
      />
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
