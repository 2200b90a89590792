import { Workflow } from "lucide-react";
import { Link, useParams } from "react-router";
import { REFRESH } from "../../api/cache";
import { api, type Schema } from "../../api/client";
import { isUnfinished } from "../../api/queries";
import { causeAndFrames, forScreen } from "../../lib/messages";
import { graphLink, modelLink } from "../../lib/url";
import { Card, Facts, Page } from "../../ui/layout";
import { Loaded, Message, Notice } from "../../ui/states";
import { Status, Time } from "../../ui/values";
import { JobActions } from "./JobActions";
import { duration, statusOf } from "./progress";
import { JobLog } from "./JobLog";

type Job = Schema<"Job">;

const STAGES: Job["stage"][] = [
  "queued",
  "preparing",
  "building",
  "tracing",
  "checking",
  "profiling",
  "writing",
  "done",
];

export default function JobPage() {
  const { job: id = "" } = useParams();
  const query = api.useQuery(
    "get",
    "/api/v1/jobs/{job}",
    { params: { path: { job: id } } },
    {
      refetchInterval: ({ state }) =>
        state.data !== undefined &&
        (isUnfinished(state.data.status) ? REFRESH.live : REFRESH.seldom),
    },
  );
  const job = query.data;
  const actions = job && (
    <>
      <span role="status">
        <Status of={statusOf(job)} />
      </span>
      <div className="row end">
        <JobActions job={job} className="button" />
        <Link className="button" to={modelLink(job.model)}>
          Model page
        </Link>
        {job.status === "ready" && (
          <Link className="button primary" to={graphLink(job.model, job.version)}>
            <Workflow />
            Open graph
          </Link>
        )}
      </div>
    </>
  );
  return (
    <Page title={job ? `${job.model}:${job.version}` : "Job"} actions={actions}>
      <Loaded query={query}>{(job) => <Details job={job} />}</Loaded>
    </Page>
  );
}

function JobError({ error }: { error: string }) {
  const { cause, frames } = causeAndFrames(error);
  return (
    <Notice tone="bad">
      <code>{[forScreen(cause), frames].filter(Boolean).join("\n\n")}</code>
    </Notice>
  );
}

function Details({ job }: { job: Job }) {
  const isProfiled = job.kind === "profile" || job.stage === "profiling";
  const stages = STAGES.filter((stage) => isProfiled || stage !== "profiling");
  const reached = job.status === "ready" ? stages.length : stages.indexOf(job.stage);
  return (
    <div className="with-aside">
      <div className="stack">
        {(isUnfinished(job.status) || job.status === "ready") && (
          <Card title="Progress">
            <ol className="steps">
              {stages.map((stage, index) => (
                <li
                  key={stage}
                  className={index < reached ? "passed" : undefined}
                  aria-current={index === reached ? "step" : undefined}
                >
                  {stage}
                </li>
              ))}
            </ol>
          </Card>
        )}
        {job.waiting && (
          <Notice tone="warn">
            <Message>{forScreen(job.waiting)}</Message>
          </Notice>
        )}
        {job.error && <JobError error={job.error} />}
        {job.notes.map((note, index) => (
          <Notice key={index} tone="accent">
            {note}
          </Notice>
        ))}
        <Card title="Log">
          <JobLog job={job} />
        </Card>
      </div>
      <Card title="Job">
        <Facts
          of={{
            Source: <code>{job.source}</code>,
            Submitted: (
              <>
                <Time at={job.created_at} /> by {job.submitted_by}
              </>
            ),
            "Device asked for": job.device,
            "Ran on": job.ran_on,
            Queue: job.queue,
            Worker: job.worker,
            Isolation: job.isolation,
            Attempts: job.attempts,
            Took: job.finished_at && duration(job),
          }}
        />
      </Card>
    </div>
  );
}
