import type { Form } from "../../lib/drafts";
import { Field, Segmented } from "../../ui/inputs";
import { FileField } from "./FileField";
import { isZip, type Fields } from "./form";

// torchvision is the one zoo that every worker has.
const EXAMPLES = ["resnet50", "convnext_tiny", "vit_b_32"].map((name) => `torchvision:${name}`);

/** Where the model comes from. */
export function SourceFields({ form }: { form: Form<Fields> }) {
  const { values, edit } = form;
  const source = (field: "source" | "factory" | "place", placeholder: string) => (
    <input
      {...form.text(field)}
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
          <button key={source} type="button" className="link mono" onClick={() => edit({ source })}>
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
        value={values.from}
        onChange={(from) => edit({ from })}
      />
      {values.from === "zoo" && (
        <Field label="Source" hint={zooHint}>
          {source("source", "torchvision:resnet18")}
        </Field>
      )}
      {values.from === "saved" && (
        <>
          {file("An exported program (.pt2), a pickled module, or a zip with its classes too.")}
          {isZip(values.upload?.name) && (
            <Field label="Model in the zip" hint={zipHint}>
              {source("place", "model.pt")}
            </Field>
          )}
        </>
      )}
      {values.from === "code" && (
        <>
          {file("A .py file, or a zip of a folder with its imports and data.", ".py,.zip")}
          <Field label="Factory" hint={factoryHint}>
            {source("factory", "build")}
          </Field>
        </>
      )}
    </>
  );
}
