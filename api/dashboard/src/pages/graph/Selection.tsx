import { X } from "lucide-react";
import type { VersionPath } from "../../api/client";
import { bytes, flops, moduleName, shape, whole } from "../../lib/format";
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

function describe({ kind, type, repeat, call, op, expandable }: ViewNode) {
  if (kind === "run") return `${type}, repeated ${repeat} times`;
  if (kind === "ops")
    return expandable ? `${repeat} ops in a row` : "Close a module to make room for them.";
  if (kind === "op") return `Op ${op}`;
  if (kind === "module") return call === null ? type : `${type}, call ${call}`;
  return `Model ${kind}`;
}

export function Selection({ path, node, related, onPick }: SelectionProps) {
  const isModule = node.kind === "module";
  return (
    <>
      <div>
        <div className="row">
          <h2 className="grow break">
            <Breakable>{nameOf(node)}</Breakable>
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
          FLOPs: node.flops > 0 && flops(node.flops),
          Activations: node.output_bytes > 0 && bytes(node.output_bytes),
        }}
      />
      {isModule && <RelatedList {...related.source} colour="var(--teal)" onPick={onPick} />}
      {isModule && <RelatedList {...related.target} colour="var(--orange)" onPick={onPick} />}
      {node.kind === "op" && node.op !== null && <OpDetails path={path} index={node.op} />}
      {Object.keys(node.settings).length > 0 && (
        <Group title={node.kind === "op" ? "Arguments" : "Settings"}>
          <Settings of={node.settings} />
        </Group>
      )}
      {isModule && <RelatedCypher path={path} related={related} />}
    </>
  );
}
