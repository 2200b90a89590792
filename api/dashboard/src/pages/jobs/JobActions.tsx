import { Ban, Pencil, RotateCw } from "lucide-react";
import { Link } from "react-router";
import { api, http, type Schema } from "../../api/client";
import { isUnfinished } from "../../api/queries";
import { Action } from "../../ui/Action";
import { Failure } from "../../ui/states";

export function JobActions({ job, className }: { job: Schema<"Job">; className: string }) {
  const params = { path: { job: job.id } };
  const retry = api.useMutation("post", "/api/v1/jobs/{job}/retry");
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
  return (
    <>
      <Failure error={retry.error} />
      {job.kind !== "profile" && (
        <Link className={`button ${className}`} to={`/submit?job=${job.id}`}>
          <Pencil />
          Edit and send again
        </Link>
      )}
      <button
        className={className}
        title={`Runs ${job.source} with the files and options that were sent, and no later edits`}
        disabled={retry.isPending}
        onClick={() => retry.mutate({ params })}
      >
        <RotateCw />
        Retry unchanged
      </button>
    </>
  );
}
