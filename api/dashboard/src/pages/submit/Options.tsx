import { useState } from "react";
import { Field } from "../../ui/inputs";
import { TeamField } from "../../ui/TeamField";
import { EMPTY, isSavedModel, offersPretrained } from "./draft";
import { FileField } from "./FileField";
import type { Form } from "./useForm";

const ALWAYS_SHOWN = new Set(["from", "source", "name", "device", "inputs", "trust"]);

/** What most submissions leave as it is. It starts open if any of that is filled in. */
export function Options({ form }: { form: Form }) {
  const { draft, text, checkbox } = form;
  const [startsOpen] = useState(
    Boolean(draft.weights ?? form.chosen.weights) ||
      (Object.keys(EMPTY) as (keyof typeof EMPTY)[]).some(
        (name) => !ALWAYS_SHOWN.has(name) && draft[name] !== EMPTY[name],
      ),
  );
  return (
    <details open={startsOpen} onInvalid={({ currentTarget }) => (currentTarget.open = true)}>
      <summary>More options</summary>
      <div className="stack">
        {!isSavedModel(draft) && (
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
          <div
            onInput={({ target }) => {
              const { name, value } = target as HTMLInputElement;
              if (name === "team") form.keep({ team: value });
            }}
          >
            <TeamField defaultValue={draft.team} />
          </div>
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
          <input {...checkbox("profile")} />
          Measure time and memory too
        </label>
        {offersPretrained(draft) && (
          <label className="row">
            <input {...checkbox("pretrained")} />
            Load the model’s published weights
          </label>
        )}
      </div>
    </details>
  );
}
