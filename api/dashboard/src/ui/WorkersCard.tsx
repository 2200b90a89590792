import { Link } from "react-router";
import { useWorkers } from "../api/queries";
import { bytes } from "../lib/format";
import { Card } from "./layout";
import { Loaded, Notice } from "./states";
import { Badge } from "./values";

export function WorkersCard() {
  const workers = useWorkers();
  const load = workers.data && (
    <Link className="small" to="/jobs">
      {workers.data.queued} queued, {workers.data.running} running
    </Link>
  );
  return (
    <Card title="Queue and workers" actions={load}>
      <Loaded query={workers}>
        {({ items }) =>
          items.length === 0 ? (
            <Notice tone="warn">
              No worker is running, so jobs will wait. Start one with <code>catalog worker</code>.
            </Notice>
          ) : (
            <ul className="list scrolls">
              {items.map((worker) => (
                <li key={worker.id}>
                  <div className="row">
                    <span className="grow clip">
                      <span className="strong">{worker.device}</span> on {worker.host}
                    </span>
                    {worker.job ? (
                      <Link to={`/jobs/${worker.job}`}>
                        <Badge tone="accent">busy</Badge>
                      </Link>
                    ) : worker.outdated ? (
                      <Badge tone="warn">needs upgrading</Badge>
                    ) : (
                      <Badge tone="good">idle</Badge>
                    )}
                  </div>
                  <div className="muted small" title={worker.isolation_detail}>
                    {bytes(worker.memory_bytes)} · queue {worker.queue} · isolation:{" "}
                    {worker.isolation}
                  </div>
                </li>
              ))}
            </ul>
          )
        }
      </Loaded>
    </Card>
  );
}
