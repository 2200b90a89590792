import { body, http } from "../../api/client";
import { toJson } from "../../lib/json";
import { defaultName, toRequest, type Draft, type Uploaded } from "./draft";

/** Files that were chosen and not yet uploaded. */
export type Chosen = Partial<Record<"upload" | "weights", File>>;

/** Records what is known so far, so that a failure later on loses none of it. */
export type Keep = (changes: Partial<Draft>, chosen?: Chosen) => void;

async function upload(field: keyof Chosen, file: File, isModel: boolean, keep: Keep) {
  try {
    // A browser refuses to read a file that has changed, and fetch calls that a network failure.
    await file.slice(0, 1).arrayBuffer();
  } catch {
    keep({ [field]: undefined }, { [field]: undefined });
    throw new Error(`${file.name} was changed or moved after you chose it. Choose it again.`);
  }
  const stored = await body(
    http.POST("/api/v1/uploads", {
      params: { query: { model: isModel } },
      body: file as never,
      bodySerializer: (raw) => raw,
      headers: { "Content-Type": "application/octet-stream" },
    }),
  );
  const uploaded: Uploaded = { name: file.name, digest: stored.upload };
  keep({ [field]: uploaded });
  return uploaded;
}

/** Unlike `crypto.randomUUID`, this works on a page that is served over plain HTTP. */
const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** Send the files and the form. Sending the same again, after a lost answer, adds no version. */
export async function submit(draft: Draft, chosen: Chosen, keep: Keep) {
  const name = draft.name.trim() || defaultName(draft);
  const file = draft.from === "zoo" ? undefined : (chosen.upload ?? draft.upload);
  const fields = toRequest(draft, file?.name ?? "");
  const send = (field: keyof Chosen, file: File | Uploaded | undefined, isModel: boolean) =>
    file instanceof File ? upload(field, file, isModel, keep) : file;
  const request = {
    ...fields,
    upload: (await send("upload", file, draft.from === "saved"))?.digest,
    weights: (await send("weights", chosen.weights ?? draft.weights, true))?.digest,
  };
  const text = toJson([name, request]);
  const key = draft.attempt?.request === text ? draft.attempt.key : newKey();
  keep({ attempt: { key, request: text } });
  const { job } = await body(
    http.POST("/api/v1/models/{name}/versions", {
      params: { path: { name } },
      headers: { "Idempotency-Key": key },
      body: request,
    }),
  );
  keep({ attempt: undefined, job }, { upload: undefined, weights: undefined });
  return job;
}
