import { useState } from "react";
import { Link, useSearchParams } from "react-router";
import { api, type Schema } from "../../api/client";
import { useDraft } from "../../lib/drafts";
import { useCan } from "../../shell/identity";
import { Card, Page } from "../../ui/layout";
import { Empty, Loaded, Notice } from "../../ui/states";
import { WorkersCard } from "../../ui/WorkersCard";
import { EMPTY, fromJob } from "./form";
import { SubmitForm } from "./SubmitForm";

export default function SubmitPage() {
  const canWrite = useCan().submit;
  const job = useSearchParams()[0].get("job");
  return (
    <Page title="Submit a model">
      {canWrite ? (
        <div className="with-aside">
          <Card>{job ? <EditedJob key={job} job={job} /> : <NewSubmission />}</Card>
          <div className="stack">
            <Card title="Private packages or data?">
              <div className="stack tight">
                <p className="muted">
                  Submitted code has no network, and only the worker’s packages. Trace the model
                  where it lives, and send the graph:
                </p>
                <pre>catalog publish model.py:build</pre>
              </div>
            </Card>
            <WorkersCard />
          </div>
        </div>
      ) : (
        <Card>
          <Empty title="Your token can only read">
            Ask an admin for one with the role submitter.
          </Empty>
        </Card>
      )}
    </Page>
  );
}

// Asked once on arrival: a later answer must not replace what is being typed.
const ONCE = { refetchInterval: false, staleTime: "static", gcTime: 0 } as const;

function NewSubmission() {
  const form = useDraft("submit", EMPTY);
  const [wasResumed] = useState(form.isTouched);
  return (
    <div className="stack">
      {wasResumed && form.isTouched && (
        <Notice tone="accent">
          You began this earlier.{" "}
          <button type="button" className="link" onClick={form.end}>
            Clear the form
          </button>
        </Notice>
      )}
      <SubmitForm form={form} />
    </div>
  );
}

function EditedJob({ job }: { job: string }) {
  const params = { path: { job } };
  const sent = api.useQuery("get", "/api/v1/jobs/{job}/submission", { params }, ONCE);
  return <Loaded query={sent}>{(sent) => <Resubmission job={job} sent={sent} />}</Loaded>;
}

/** A draft over what a job was sent with. */
function Resubmission({ job, sent }: { job: string; sent: Schema<"JobSubmission"> }) {
  const form = useDraft(`submit.${job}`, fromJob(sent));
  return (
    <div className="stack">
      <Notice tone={sent.files_kept ? "accent" : "warn"}>
        Filled in from <Link to={`/jobs/${job}`}>that job</Link>
        {form.isTouched && ", with your changes"}. Sending it makes a new version.{" "}
        {!sent.files_kept && "Its model file or weights are no longer kept, so choose them again. "}
        {form.isTouched && (
          <button type="button" className="link" onClick={form.end}>
            Undo the changes
          </button>
        )}
      </Notice>
      <SubmitForm form={form} />
    </div>
  );
}
