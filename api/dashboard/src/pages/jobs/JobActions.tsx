import { Ban, Pencil, RotateCw } from "lucide-react";
import { Link } from "react-router";
import { http, type Schema } from "../../api/client";
import { isUnfinished } from "../../api/queries";
import { useWrite } from "../../api/writes";
import { Action, WriteButton } from "../../ui/Action";
import { Failure } from "../../ui/states";

interface JobActionsProps {
  job: Schema<"Job">;
  className: string;
}

export function JobActions({ job, className }: JobActionsProps) {
  const params = { path: { job: job.id } };
  if (!job.can_manage || job.status === "ready") return null;
  if (isUnfinished(job.status)) {
    return (
      <Action
        title="Cancel the job"
        className={className}
        button={
          <>
            <Ban />
            Cancel
          </>
        }
        verb="Stop it"
        dismiss="Let it run"
        danger
        perform={() => http.POST("/api/v1/jobs/{job}/cancel", { params })}
      >
        <p>
          This stops tracing{" "}
          <code>
            {job.model}:{job.version}
          </code>
          . It can be retried later.
        </p>
      </Action>
    );
  }
  // Each ending has its own button, so that a refusal is not shown beside a later one.
  return <Ended key={job.finished_at} job={job} className={className} />;
}

function Ended({ job, className }: JobActionsProps) {
  const params = { path: { job: job.id } };
  const retry = useWrite(() => http.POST("/api/v1/jobs/{job}/retry", { params }));
  return (
    <>
      <Failure error={retry.error} />
      {job.kind !== "profile" && (
        <Link className={`button ${className}`} to={`/submit?job=${job.id}`}>
          <Pencil />
          Edit and send again
        </Link>
      )}
      <WriteButton
        write={{ ...retry, isPending: retry.isPending || retry.isSuccess }}
        className={className}
        title={`Runs ${job.source} with the files and options that were sent, and no later edits`}
      >
        <RotateCw />
        Retry unchanged
      </WriteButton>
    </>
  );
}
