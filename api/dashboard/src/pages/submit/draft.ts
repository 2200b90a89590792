// The form's contents, and the request that they stand for.
import type { Schema } from "../../api/client";
import { commaList } from "../../lib/format";
import { parseObject, toJson } from "../../lib/json";

/** A file that the catalog already has. */
export interface Uploaded {
  name: string;
  digest: string;
}

export const EMPTY = {
  from: "zoo" as "zoo" | "code" | "saved",
  /** A whole source, a factory, or a place in a zip, as `from` has it. */
  source: "",
  name: "",
  device: "auto",
  inputs: "",
  arguments: "",
  mode: "",
  method: "",
  queue: "",
  team: "",
  tags: "",
  parent: "",
  git_commit: "",
  weights_uri: "",
  description: "",
  backward: true,
  pretrained: false,
  profile: false,
  trust: false,
};

export type Draft = typeof EMPTY & {
  upload?: Uploaded;
  weights?: Uploaded;
  /** The Idempotency-Key of a request that may have arrived, and that request. */
  attempt?: { key: string; request: string };
  /** The job that it was last sent as. */
  job?: string;
};

const MODEL_FILE = /\.(pt2|pt|pth|pth\.tar|pkl)$/i;

export const isZip = (name = "") => /\.zip$/i.test(name);

/** A worker fetches these weights itself. Other zoos would download them in the job, offline. */
export const offersPretrained = (draft: Draft) => /^hf:/i.test(draft.source.trim());

export const isSavedModel = (draft: Draft) =>
  draft.from === "saved" ? !offersPretrained(draft) : /^mlflow:/i.test(draft.source.trim());

/** A zoo's or a registry's own name for the model. A factory's would be `build` for everyone. */
export function defaultName({ from, source }: Draft) {
  const [, kind = "", rest = ""] = /^(torchvision|timm|hf|mlflow):(.*)/i.exec(source.trim()) ?? [];
  if (from !== "zoo") return "";
  const title = /^mlflow$/i.test(kind)
    ? rest.replace(/(\/\d+|\/latest|@[\w-]+)$/, "")
    : rest.replace(/@[^:]*/, "").replace(":", "-");
  return (title.split("/").at(-1) ?? "")
    .toLowerCase()
    .replace(/\.json$/, "")
    .replace(/[^a-z0-9._-]+/g, "-")
    .replace(/^[._-]+|[._-]+$/g, "")
    .slice(0, 128);
}

function sourceOf(draft: Draft, file: string) {
  const typed = draft.source.trim();
  if (draft.from === "zoo") return typed;
  if (draft.from === "saved") {
    if (isZip(file)) return typed;
    if (MODEL_FILE.test(file)) return file.replaceAll(":", "-");
    throw new Error(
      `${file} is not a .pt2, .pt, .pth or .pkl file. Weights alone go under Weights, beside a ` +
        "zoo model or code. For an ONNX model, export the original with torch.export.",
    );
  }
  if (typed.includes(":")) return typed;
  if (isZip(file))
    throw new Error(`Say which file of the zip has the factory, as in \`model.py:${typed}\`.`);
  return `${file}:${typed}`;
}

/** The request, without its files. `file` is the name of the one that it will have. */
export function toRequest(draft: Draft, file: string) {
  const optional = (text: string) => text.trim() || undefined;
  const isSaved = isSavedModel(draft);
  return {
    source: sourceOf(draft, file),
    arguments: (isSaved ? {} : parseObject("Arguments", draft.arguments)) as never,
    inputs: draft.inputs
      .split("\n")
      .map((line) => line.trim())
      .filter(Boolean),
    method: optional(draft.method),
    mode: optional(draft.mode) as "train" | "eval" | undefined,
    backward: draft.backward,
    pretrained: draft.pretrained && offersPretrained(draft),
    profile: draft.profile,
    trust: draft.trust && isSaved,
    device: draft.device,
    queue: optional(draft.queue),
    description: optional(draft.description),
    tags: commaList(draft.tags),
    team: optional(draft.team),
    parent: optional(draft.parent),
    git_commit: optional(draft.git_commit),
    weights_uri: optional(draft.weights_uri),
  };
}

/** The form that sends a job again. Files that were dropped must be chosen again. */
export function fromJob({ model, submission: sent, ...files }: Schema<"JobSubmission">): Draft {
  const isFolder = /^(hf|mlflow):\./.test(sent.source);
  const isUploaded = Boolean(sent.upload) && (isFolder || !sent.source.startsWith("mlflow:"));
  const isSaved = isFolder || MODEL_FILE.test(sent.source);
  const hasArguments = Object.keys(sent.arguments ?? {}).length > 0;
  const name = files.upload_kind === "zip" ? "upload.zip" : (sent.source.split(":")[0] ?? "");
  return {
    ...EMPTY,
    from: !isUploaded ? "zoo" : isSaved ? "saved" : "code",
    source: sent.source,
    name: model,
    device: sent.device ?? EMPTY.device,
    inputs: sent.inputs?.join("\n") ?? "",
    arguments: hasArguments ? toJson(sent.arguments) : "",
    mode: sent.mode ?? "",
    method: sent.method === "forward" ? "" : (sent.method ?? ""),
    queue: sent.queue === "default" ? "" : (sent.queue ?? ""),
    tags: sent.tags?.join(", ") ?? "",
    parent: sent.parent ?? "",
    git_commit: sent.git_commit ?? "",
    weights_uri: sent.weights_uri ?? "",
    description: sent.description ?? "",
    backward: sent.backward ?? true,
    pretrained: sent.pretrained ?? false,
    profile: sent.profile ?? false,
    trust: sent.trust ?? false,
    upload: isUploaded && files.upload_kind ? { name, digest: sent.upload ?? "" } : undefined,
    weights:
      sent.weights && files.files_kept ? { name: "the weights", digest: sent.weights } : undefined,
  };
}
