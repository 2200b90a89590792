import { useMutation } from "@tanstack/react-query";
import { useState } from "react";
import { useNavigate } from "react-router";
import { useCan } from "../../shell/identity";
import { Field, Segmented } from "../../ui/inputs";
import { Card, Page } from "../../ui/layout";
import { Empty, Failure } from "../../ui/states";
import { WorkersCard } from "../../ui/WorkersCard";
import { Options } from "./Options";
import { defaultName, submit } from "./submission";

const EXAMPLES = ["torchvision:resnet50", "timm:convnext_tiny", "hf:openai-community/gpt2"];

export default function SubmitPage() {
  const canWrite = useCan().submit;
  return (
    <Page title="Submit a model">
      {canWrite ? (
        <div className="with-aside">
          <Card>
            <SubmitForm />
          </Card>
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

function SubmitForm() {
  const navigate = useNavigate();
  const [from, setFrom] = useState<"zoo" | "upload">("zoo");
  const [source, setSource] = useState("");
  const send = useMutation({
    mutationFn: submit,
    onSuccess: ({ job }) => navigate(`/jobs/${job}`),
  });
  const sourceInput = (placeholder: string) => (
    <input
      name="source"
      className="mono"
      placeholder={placeholder}
      value={source}
      onChange={(event) => setSource(event.target.value)}
      spellCheck={false}
      required
    />
  );
  const examples = EXAMPLES.map((example) => (
    <button key={example} type="button" className="link mono" onClick={() => setSource(example)}>
      {example}
    </button>
  ));

  return (
    <form
      className="stack"
      onSubmit={(event) => {
        event.preventDefault();
        send.mutate(event.currentTarget);
      }}
    >
      <Segmented
        label="From"
        options={{ zoo: "From a zoo", upload: "Upload code" }}
        value={from}
        onChange={(next) => {
          setFrom(next);
          setSource("");
        }}
      />
      {from === "zoo" ? (
        <Field label="Source" hint={<span className="row wrap">Try {examples}</span>}>
          {sourceInput("torchvision:resnet18")}
        </Field>
      ) : (
        <div className="stack">
          <Field label="File" hint="A .py file, or a zip of a folder with its imports and data.">
            <input name="file" type="file" accept=".py,.zip" required />
          </Field>
          <Field
            label="Factory"
            hint={
              <>
                The function that returns the module, or (module, args, kwargs). In a zip, give its
                file too: <code>nets/model.py:build</code>.
              </>
            }
          >
            {sourceInput("build")}
          </Field>
        </div>
      )}
      <div className="grid">
        <Field label="Name" hint="A name that exists gets a new version.">
          <input
            name="name"
            placeholder={defaultName(source)}
            pattern="[a-z0-9][a-z0-9._\-]*"
            title="Lower-case letters, digits, '.', '_' and '-'"
            spellCheck={false}
          />
        </Field>
        <Field label="Device">
          <select name="device">
            <option value="auto">Automatic</option>
            <option value="cpu">CPU</option>
            <option value="cuda">GPU</option>
            <option value="meta">Without weights</option>
          </select>
        </Field>
      </div>
      <Field label="Inputs" hint="One a line. Leave it empty to use the source’s own.">
        <textarea
          name="inputs"
          className="mono"
          rows={2}
          placeholder={"1x3x224x224\nids=1x16:int64"}
          spellCheck={false}
        />
      </Field>
      <Options />
      <Failure error={send.error} />
      <div>
        <button className="primary" disabled={send.isPending}>
          {send.isPending ? "Sending…" : "Submit"}
        </button>
      </div>
    </form>
  );
}
