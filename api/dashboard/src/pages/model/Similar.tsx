import { Link } from "react-router";
import { api, type VersionPath } from "../../api/client";
import { count, flops } from "../../lib/format";
import { link, modelLink } from "../../lib/url";
import { Card } from "../../ui/layout";
import { Empty, Loaded } from "../../ui/states";
import { Meter } from "../../ui/values";

const percent = (share: number) => `${Math.round(100 * share)}%`;

export function Similar({ path }: { path: VersionPath }) {
  const similar = api.useQuery("get", "/api/v1/models/{name}/versions/{version}/similar", {
    params: { path, query: { limit: 5 } },
  });
  return (
    <Card title="Similar models" flush>
      <Loaded query={similar}>
        {({ items }) =>
          items.length === 0 ? (
            <Empty title="Nothing to compare with">
              Models of a like structure will show here.
            </Empty>
          ) : (
            <table>
              <thead>
                <tr>
                  <th>Model</th>
                  <th className="bars">Similarity</th>
                  <th className="number wide-only">Parameters</th>
                  <th className="number wide-only">FLOPs</th>
                  <th>
                    <span className="unseen">Compare</span>
                  </th>
                </tr>
              </thead>
              <tbody>
                {items.map((other) => (
                  <tr key={other.model}>
                    <td className="name">
                      <Link to={modelLink(other.model)}>{other.model}</Link>
                    </td>
                    <td>
                      <Meter
                        value={other.similarity}
                        total={1}
                        format={percent}
                        colour="var(--teal)"
                      />
                    </td>
                    <td className="wide-only number">{count(other.params)}</td>
                    <td className="wide-only number">{flops(other.flops, other.uncounted_ops)}</td>
                    <td className="actions">
                      <Link
                        className="button quiet"
                        to={link("/compare", {
                          a: `${path.name}:${path.version}`,
                          b: `${other.model}:${other.version}`,
                        })}
                      >
                        Compare
                      </Link>
                    </td>
                  </tr>
                ))}
              </tbody>
            </table>
          )
        }
      </Loaded>
    </Card>
  );
}
