import { Field, Segmented } from "../../ui/inputs";
import { isZip } from "./draft";
import { FileField } from "./FileField";
import type { Form } from "./useForm";

// torchvision is the one zoo that every worker has.
const EXAMPLES = ["resnet50", "convnext_tiny", "vit_b_32"].map((name) => `torchvision:${name}`);

/** Where the model comes from. */
export function SourceFields({ form }: { form: Form }) {
  const { draft, chosen, keep } = form;
  const source = (placeholder: string) => (
    <input
      {...form.text("source")}
      className="mono"
      placeholder={placeholder}
      spellCheck={false}
      required
    />
  );
  const file = (hint: string, accept?: string) => (
    <FileField form={form} field="upload" label="File" hint={hint} accept={accept} required />
  );
  const zooHint = (
    <>
      <span className="row wrap">
        Try{" "}
        {EXAMPLES.map((source) => (
          <button key={source} type="button" className="link mono" onClick={() => keep({ source })}>
            {source}
          </button>
        ))}
      </span>
      Workers that have those libraries also take <code>timm:NAME</code>, <code>hf:ORG/NAME</code>{" "}
      and <code>mlflow:NAME/3</code>.
    </>
  );
  const factoryHint = (
    <>
      The function that returns the module, or (module, args, kwargs). In a zip, give its file too:{" "}
      <code>nets/model.py:build</code>.
    </>
  );
  const zipHint = (
    <>
      The model’s path, as in <code>runs/best.pt</code>. For a zipped MLflow folder write{" "}
      <code>mlflow:.</code> and for a Hugging Face one <code>hf:.</code>
    </>
  );
  return (
    <>
      <Segmented
        label="From"
        options={{ zoo: "From a zoo", saved: "Upload a model", code: "Upload code" }}
        value={draft.from}
        onChange={(from) =>
          from !== draft.from &&
          keep({ from, source: "", upload: undefined }, { upload: undefined })
        }
      />
      {draft.from === "zoo" && (
        <Field label="Source" hint={zooHint}>
          {source("torchvision:resnet18")}
        </Field>
      )}
      {draft.from === "saved" && (
        <>
          {file("An exported program (.pt2), a pickled module, or a zip with its classes too.")}
          {isZip((chosen.upload ?? draft.upload)?.name) && (
            <Field label="Model in the zip" hint={zipHint}>
              {source("model.pt")}
            </Field>
          )}
        </>
      )}
      {draft.from === "code" && (
        <>
          {file("A .py file, or a zip of a folder with its imports and data.", ".py,.zip")}
          <Field label="Factory" hint={factoryHint}>
            {source("build")}
          </Field>
        </>
      )}
    </>
  );
}
