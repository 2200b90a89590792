import { useState } from "react";
import type { Form } from "../../lib/drafts";
import { Field } from "../../ui/inputs";
import { TeamField } from "../../ui/TeamField";
import { FileField } from "./FileField";
import { EMPTY, isSavedModel, offersPretrained, type Fields } from "./form";

const ELSEWHERE = new Set(
  "from source factory place upload name device inputs trust attempt".split(" "),
);

/** What most submissions leave as it is. It starts open if any of that is filled in. */
export function Options({ form }: { form: Form<Fields> }) {
  const { values, text, checkbox } = form;
  const [startsOpen] = useState(
    (Object.keys(EMPTY) as (keyof Fields)[]).some(
      (name) => !ELSEWHERE.has(name) && values[name] !== EMPTY[name],
    ),
  );
  return (
    <details open={startsOpen} onInvalid={({ currentTarget }) => (currentTarget.open = true)}>
      <summary>More options</summary>
      <div className="stack">
        {!isSavedModel(values) && (
          <Field label="Arguments" hint="For the constructor or factory, as JSON.">
            <input
              {...text("arguments")}
              className="mono"
              placeholder='{"num_classes": 10}'
              spellCheck={false}
            />
          </Field>
        )}
        <FileField
          form={form}
          field="weights"
          label="Weights"
          hint="A state dict or safetensors file. The catalog traces with it, and does not keep it."
        />
        <div className="grid three">
          <Field label="Mode">
            <select {...text("mode")}>
              <option value="">The source’s own</option>
              <option>eval</option>
              <option>train</option>
            </select>
          </Field>
          <Field label="Method">
            <input {...text("method")} placeholder="forward" />
          </Field>
          <Field label="Queue">
            <input {...text("queue")} placeholder="default" />
          </Field>
        </div>
        <div className="grid">
          <TeamField {...text("team")} />
          <Field label="Tags" hint="Separated by commas.">
            <input {...text("tags")} />
          </Field>
        </div>
        <div className="grid three">
          <Field label="Parent">
            <input {...text("parent")} placeholder="ranker:3" spellCheck={false} />
          </Field>
          <Field label="Git commit">
            <input {...text("git_commit")} spellCheck={false} />
          </Field>
          <Field label="Weights URI">
            <input {...text("weights_uri")} spellCheck={false} />
          </Field>
        </div>
        <Field label="Description" hint="Markdown.">
          <textarea {...text("description")} rows={3} />
        </Field>
        <label className="row">
          <input {...checkbox("backward")} />
          Record the backward graph
        </label>
        <label className="row">
          <input {...checkbox("check")} />
          Test for leaks between samples, from later positions and from padding
        </label>
        {values.check && (
          <Field label="Should be causal">
            <select {...text("causal")}>
              <option value="">If its class is a causal language model</option>
              <option value="true">Yes</option>
              <option value="false">No</option>
            </select>
          </Field>
        )}
        <label className="row">
          <input {...checkbox("profile")} />
          Measure time and memory too
        </label>
        {values.profile && (
          <Field label="Autocast">
            <select {...text("autocast")}>
              <option value="">Off</option>
              <option>bfloat16</option>
              <option>float16</option>
            </select>
          </Field>
        )}
        {offersPretrained(values) && (
          <label className="row">
            <input {...checkbox("pretrained")} />
            Load the model’s published weights
          </label>
        )}
        {(values.other || form.current.other || offersPretrained(values)) && (
          <Field label="Other options" hint="The request’s other fields, as JSON.">
            <input
              {...text("other")}
              placeholder='{"dtype": "bfloat16", "lora": 8}'
              className="mono"
              spellCheck={false}
            />
          </Field>
        )}
      </div>
    </details>
  );
}
