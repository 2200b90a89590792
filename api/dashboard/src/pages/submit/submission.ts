import { body, http } from "../../api/client";
import type { Form } from "../../lib/drafts";
import { toJson } from "../../lib/json";
import { defaultName, toRequest, type Fields } from "./form";

/** The digest of a form's file, which is uploaded if it has to be. */
async function upload(
  { values, edit }: Form<Fields>,
  field: "upload" | "weights",
  isModel: boolean,
) {
  const attachment = values[field];
  if (!attachment) return undefined;
  const { name, file, digest } = attachment;
  if (!file) {
    if (digest) return digest;
    throw new Error(`Choose ${name} again.`);
  }
  try {
    // A browser refuses to read a file that has changed, and fetch calls that a network failure.
    await file.slice(0, 1).arrayBuffer();
  } catch {
    edit({ [field]: { name } });
    throw new Error(`${name} was changed or moved after you chose it. Choose it again.`);
  }
  const stored = await body(
    http.POST("/api/v1/uploads", {
      params: { query: { model: isModel } },
      body: file as never,
      bodySerializer: (raw) => raw,
      headers: { "Content-Type": "application/octet-stream" },
    }),
  );
  edit({ [field]: { ...attachment, digest: stored.upload } });
  return stored.upload;
}

/** Unlike `crypto.randomUUID`, this works on a page that is served over plain HTTP. */
const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** Send the files and the form, and end its draft. Sending again after a lost answer adds nothing. */
export async function submit(form: Form<Fields>) {
  const { from, attempt } = form.values;
  const name = form.values.name.trim() || defaultName(form.values);
  const request = {
    ...toRequest(form.values),
    upload: from === "zoo" ? undefined : await upload(form, "upload", from === "saved"),
    weights: await upload(form, "weights", true),
  };
  const text = toJson([name, request]);
  const key = attempt?.request === text ? attempt.key : newKey();
  form.edit({ attempt: { key, request: text } });
  const { job } = await body(
    http.POST("/api/v1/models/{name}/versions", {
      params: { path: { name } },
      headers: { "Idempotency-Key": key },
      body: request,
    }),
  );
  form.end();
  return job;
}
