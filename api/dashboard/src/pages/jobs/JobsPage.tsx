import { Link } from "react-router";
import { REFRESH } from "../../api/cache";
import { http } from "../../api/client";
import { usePages } from "../../api/pages";
import { forScreen } from "../../lib/messages";
import { choice, useUrl } from "../../lib/url";
import { Segmented } from "../../ui/inputs";
import { Card, Page } from "../../ui/layout";
import { More } from "../../ui/More";
import { Empty, Loaded, Message } from "../../ui/states";
import { SubmitLink } from "../../ui/SubmitLink";
import { Status, Time } from "../../ui/values";
import { WorkersCard } from "../../ui/WorkersCard";
import { JobActions } from "./JobActions";
import { duration, statusOf } from "./progress";

const FILTERS = {
  "": "All",
  queued: "Queued",
  running: "Running",
  ready: "Ready",
  failed: "Failed",
  cancelled: "Cancelled",
};

export default function JobsPage() {
  const [params, update] = useUrl();
  const status = choice(params, "status", [
    "",
    "queued",
    "running",
    "ready",
    "failed",
    "cancelled",
  ]);
  const jobs = usePages(
    ["jobs", status],
    (cursor) =>
      http.GET("/api/v1/jobs", { params: { query: { status: status ? [status] : [], cursor } } }),
    { refetchInterval: REFRESH.often },
  );
  return (
    <Page title="Jobs" actions={<SubmitLink className="end" />}>
      <Segmented
        label="Status"
        options={FILTERS}
        value={status}
        onChange={(status) => update({ status })}
      />
      <Card flush>
        <Loaded query={jobs}>
          {({ items }) =>
            items.length === 0 ? (
              <Empty title={status ? `No ${status} jobs` : "No jobs yet"}>
                Each submission is a job. Published models are traced where they live, and have
                none.
              </Empty>
            ) : (
              <table aria-label="Jobs">
                <thead>
                  <tr>
                    <th>Version</th>
                    <th>Status</th>
                    <th className="wide-only">Source</th>
                    <th className="wide-only">Device</th>
                    <th className="number wide-only">Took</th>
                    <th>Submitted</th>
                    <th className="wide-only">
                      <span className="unseen">Actions</span>
                    </th>
                  </tr>
                </thead>
                <tbody>
                  {items.map((job) => (
                    <tr key={job.id}>
                      <td className="name">
                        <Link className="strong" to={`/jobs/${job.id}`}>
                          {job.model}:{job.version}
                        </Link>
                      </td>
                      <td>
                        <Status of={statusOf(job)} />{" "}
                        {job.status === "running" && !job.waiting && (
                          <span className="muted small">{job.stage}</span>
                        )}
                        {job.waiting && (
                          <div className="muted small waiting-note">
                            <Message>{forScreen(job.waiting)}</Message>
                          </div>
                        )}
                      </td>
                      <td className="wide-only mono break">{job.source}</td>
                      <td className="wide-only">{job.ran_on ?? job.device}</td>
                      <td className="wide-only number">{duration(job)}</td>
                      <td>
                        <Time at={job.created_at} />{" "}
                        <span className="wide-only">by {job.submitted_by}</span>
                      </td>
                      <td className="actions wide-only">
                        <JobActions job={job} className="quiet" />
                      </td>
                    </tr>
                  ))}
                </tbody>
              </table>
            )
          }
        </Loaded>
        <More of={jobs} />
      </Card>
      <WorkersCard />
    </Page>
  );
}
