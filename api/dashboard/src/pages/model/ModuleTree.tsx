import { ChevronDown, ChevronRight } from "lucide-react";
import { useMemo, useState } from "react";
import { Link } from "react-router";
import type { Schema, VersionPath } from "../../api/client";
import { useTree } from "../../api/queries";
import {
  bytes,
  count,
  flops,
  moduleName,
  NONE,
  plural,
  shape,
  symbolicShape,
} from "../../lib/format";
import { graphLink } from "../../lib/url";
import { Card } from "../../ui/layout";
import { Loaded } from "../../ui/states";
import { Badge, Meter } from "../../ui/values";
import { ownName, parentPaths } from "./tree";

type Module = Schema<"TreeItem">;

export function ModuleTree({ path }: { path: VersionPath }) {
  return (
    <Card flush>
      <Loaded query={useTree(path)}>{({ items }) => <Tree path={path} modules={items} />}</Loaded>
    </Card>
  );
}

/** The root, and a wrapper that holds nearly the whole model, start open. */
function openAtFirst(modules: Module[]) {
  const total = modules[0]?.params ?? 0;
  return new Set(
    modules
      .filter(({ depth, params }) => depth === 0 || (depth === 1 && params > 0.75 * total))
      .map(({ path }) => path),
  );
}

function Tree({ path, modules }: { path: VersionPath; modules: Module[] }) {
  const [open, setOpen] = useState(() => openAtFirst(modules));
  const above = useMemo(() => parentPaths(modules), [modules]);
  const parentOf = (path: string) => above.get(path) ?? "";
  const parents = new Set(above.values());
  const isVisible = (path: string): boolean =>
    path === "" || (open.has(parentOf(path)) && isVisible(parentOf(path)));
  const [root] = modules;

  function toggle(path: string) {
    const next = new Set(open);
    if (!next.delete(path)) next.add(path);
    setOpen(next);
  }

  return (
    <table className="dense" aria-label="Modules">
      <thead>
        <tr>
          <th>
            Module ·{" "}
            <button
              className="link"
              onClick={() => setOpen(open.size < parents.size ? parents : new Set([""]))}
            >
              {open.size < parents.size ? "open all" : "close all"}
            </button>
          </th>
          <th>Type</th>
          <th>Result</th>
          <th className="bars">Parameters</th>
          <th className="bars">FLOPs</th>
          <th className="number">Activations</th>
        </tr>
      </thead>
      <tbody>
        {modules
          .filter((module) => isVisible(module.path))
          .map((module) => (
            <tr key={module.path}>
              <td>
                <div
                  className="branch"
                  style={{ paddingLeft: module.depth * 18 + (parents.has(module.path) ? 0 : 30) }}
                >
                  {parents.has(module.path) && (
                    <button
                      className="quiet"
                      aria-label={moduleName(module.path)}
                      aria-expanded={open.has(module.path)}
                      onClick={() => toggle(module.path)}
                    >
                      {open.has(module.path) ? <ChevronDown /> : <ChevronRight />}
                    </button>
                  )}
                  <Link
                    className="mono"
                    title={module.path}
                    to={graphLink(path.name, path.version, { layer: module.path })}
                  >
                    {moduleName(ownName(module.path, parentOf(module.path)))}
                  </Link>
                </div>
              </td>
              <td>
                {module.type} {module.calls > 1 && <Badge>{`${module.calls} calls`}</Badge>}{" "}
                {module.params > 0 && module.trainable_params === 0 && <Badge>frozen</Badge>}{" "}
                {module.uncounted_ops > 0 && (
                  <Badge tone="warn">{`FLOPs of ${plural(module.uncounted_ops, "op")} unknown`}</Badge>
                )}
              </td>
              <td
                className="mono muted nowrap"
                title={module.shape ? shape(module.shape) : undefined}
              >
                {module.shape && symbolicShape(module.shape, module.symbolic_shape)}
              </td>
              <td>
                <Meter
                  value={module.params}
                  total={root?.params ?? 0}
                  format={count}
                  colour="var(--accent)"
                />
              </td>
              <td>
                <Meter
                  value={module.flops}
                  total={root?.flops ?? 0}
                  format={(value) => flops(value, module.uncounted_ops)}
                  colour="var(--orange)"
                />
              </td>
              <td className="number muted">
                {module.output_bytes ? bytes(module.output_bytes) : NONE}
              </td>
            </tr>
          ))}
      </tbody>
    </table>
  );
}
