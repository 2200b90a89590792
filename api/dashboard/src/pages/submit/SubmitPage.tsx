import { useState } from "react";
import { Link, useSearchParams } from "react-router";
import { api } from "../../api/client";
import { readDraft, writeDraft } from "../../lib/drafts";
import { useCan } from "../../shell/identity";
import { Card, Page } from "../../ui/layout";
import { Empty, Failure, Loading, Notice } from "../../ui/states";
import { WorkersCard } from "../../ui/WorkersCard";
import { EMPTY, fromJob, type Draft } from "./draft";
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

/** Starts with what was typed last, unless that has become a version since. */
function NewSubmission() {
  const [kept, setKept] = useState(() => readDraft<Draft>("submit"));
  const params = { path: { job: kept?.job ?? "" } };
  const sent = api.useQuery(
    "get",
    "/api/v1/jobs/{job}",
    { params },
    { ...ONCE, enabled: Boolean(kept?.job) },
  );
  if (sent.isLoading) return <Loading />;
  const draft = sent.data?.status === "ready" ? undefined : kept;
  function clear() {
    writeDraft("submit", undefined);
    setKept(undefined);
  }
  return (
    <div className="stack">
      {draft && (
        <Notice tone="accent">
          {draft.job ? (
            <>
              This is what you <Link to={`/jobs/${draft.job}`}>sent last</Link>.
            </>
          ) : (
            "This is what you typed last."
          )}{" "}
          <button type="button" className="link" onClick={clear}>
            Clear the form
          </button>
        </Notice>
      )}
      <SubmitForm
        key={String(!draft)}
        draftKey="submit"
        initial={draft ? { ...EMPTY, ...draft } : EMPTY}
      />
    </div>
  );
}

/** Starts with what a job was sent with. It has a draft of its own. */
function EditedJob({ job }: { job: string }) {
  const key = `submit.${job}`;
  const sent = api.useQuery(
    "get",
    "/api/v1/jobs/{job}/submission",
    { params: { path: { job } } },
    ONCE,
  );
  if (!sent.data) return sent.error ? <Failure error={sent.error} /> : <Loading />;
  return (
    <div className="stack">
      <Notice tone={sent.data.files_kept ? "accent" : "warn"}>
        This is what <Link to={`/jobs/${job}`}>that job</Link> was sent with. Sending it makes a new
        version.
        {!sent.data.files_kept &&
          " Its model file or weights are no longer kept, so choose them again."}
      </Notice>
      <SubmitForm draftKey={key} initial={readDraft<Draft>(key) ?? fromJob(sent.data)} />
    </div>
  );
}
