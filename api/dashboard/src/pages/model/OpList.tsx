import { Fragment, useState } from "react";
import { Link } from "react-router";
import { FIXED } from "../../api/cache";
import { http, type VersionPath } from "../../api/client";
import { usePages } from "../../api/pages";
import { flops, moduleName, NONE } from "../../lib/format";
import { choice, graphLink, useUrl } from "../../lib/url";
import { Breakable } from "../../ui/Breakable";
import { LayerSearch } from "../../ui/LayerSearch";
import { Segmented } from "../../ui/inputs";
import { Card, Group } from "../../ui/layout";
import { More } from "../../ui/More";
import { OpDetails } from "../../ui/OpDetails";
import { Settings } from "../../ui/Settings";
import { ShapeText } from "../../ui/ShapeText";
import { Empty, Loaded } from "../../ui/states";

const OPS_A_PAGE = 200;

export function OpList({ path }: { path: VersionPath }) {
  const [params, update] = useUrl();
  const order = choice(params, "order", ["forward", "reversed"]);
  const query = {
    module: params.get("module") ?? undefined,
    reverse: order === "reversed",
    limit: OPS_A_PAGE,
  };
  const ops = usePages(
    ["ops", path, query],
    (cursor) =>
      http.GET("/api/v1/models/{name}/versions/{version}/ops", {
        params: { path, query: { ...query, cursor } },
      }),
    FIXED,
  );
  const [opened, setOpened] = useState<number>();

  return (
    <>
      <div className="row wrap">
        <LayerSearch path={path} onPick={(module) => update({ module })} />
        {query.module && (
          <span>
            Ops of <code>{query.module}</code> ·{" "}
            <button className="link" onClick={() => update({ module: null })}>
              show all
            </button>
          </span>
        )}
        <span className="end" />
        <Segmented
          label="Order"
          options={{ forward: "Execution order", reversed: "Reversed" }}
          value={order}
          onChange={(order) => update({ order })}
        />
      </div>
      <Card flush>
        <Loaded query={ops}>
          {({ items }) =>
            items.length === 0 ? (
              <Empty title="No ops">This module did not run with these inputs.</Empty>
            ) : (
              <table className="dense" aria-label="Ops">
                <thead>
                  <tr>
                    <th className="number">#</th>
                    <th>Op</th>
                    <th>Module</th>
                    <th>Result</th>
                    <th className="number wide-only">FLOPs</th>
                    <th className="wide-only">Source</th>
                  </tr>
                </thead>
                <tbody>
                  {items.map((op) => (
                    <Fragment key={op.index}>
                      <tr>
                        <td className="number muted">{op.index}</td>
                        <td>
                          <button
                            className="link op"
                            aria-expanded={opened === op.index}
                            onClick={() => setOpened(opened === op.index ? undefined : op.index)}
                          >
                            {op.name}
                          </button>
                        </td>
                        <td className="name">
                          <Link
                            className="mono"
                            to={graphLink(path.name, path.version, { op: op.index })}
                          >
                            <Breakable>{moduleName(op.module)}</Breakable>
                          </Link>
                        </td>
                        <td>
                          {op.shapes.map((example, at) => (
                            <div key={at}>
                              <ShapeText example={example} symbolic={op.symbolic_shapes[at]} />
                            </div>
                          ))}
                        </td>
                        <td className="wide-only number">
                          {op.flops === null ? "unknown" : op.flops ? flops(op.flops) : NONE}
                        </td>
                        <td className="wide-only mono muted break">{op.source}</td>
                      </tr>
                      {opened === op.index && (
                        <tr>
                          <td />
                          <td colSpan={5}>
                            <div className="grid opened">
                              <OpDetails path={path} index={op.index} />
                              {Object.keys(op.arguments).length > 0 && (
                                <Group title="Arguments">
                                  <Settings of={op.arguments} />
                                </Group>
                              )}
                            </div>
                          </td>
                        </tr>
                      )}
                    </Fragment>
                  ))}
                </tbody>
              </table>
            )
          }
        </Loaded>
        <More of={ops} />
      </Card>
    </>
  );
}
