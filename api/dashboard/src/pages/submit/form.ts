// The form's contents, and the request that they stand for.
import type { Schema } from "../../api/client";
import { commaList } from "../../lib/format";
import { parseObject, toJson } from "../../lib/json";

/** A file that was chosen or uploaded. After a reload, a chosen one has only its name. */
export interface Attachment {
  name: string;
  file?: File;
  digest?: string;
}

export const EMPTY = {
  from: "zoo" as "zoo" | "code" | "saved",
  /** A whole source, for `zoo`. */
  source: "",
  /** For `code`: a function, or in a zip `file.py:function`. */
  factory: "",
  /** For `saved`: the model's path in a zip. */
  place: "",
  upload: null as Attachment | null,
  weights: null as Attachment | null,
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
  check: true,
  /** Whether it should be causal: "true", "false", or empty to go by its class. */
  causal: "",
  pretrained: false,
  profile: false,
  autocast: "",
  trust: false,
  /** As JSON, a job's options that have no field of their own. */
  other: "",
  /** The Idempotency-Key of a request that may have arrived, and that request. */
  attempt: null as { key: string; request: string } | null,
};

export type Fields = typeof EMPTY;

const MODEL_FILE = /\.(pt2|pt|pth|pth\.tar|pkl)$/i;

export const isZip = (name = "") => /\.zip$/i.test(name);

/** What was typed on the tab that is shown. */
const typedSource = (form: Fields) =>
  ({ zoo: form.source, code: form.factory, saved: isZip(form.upload?.name) ? form.place : "" })[
    form.from
  ].trim();

/** A worker fetches these weights itself. Other zoos would download them in the job, offline. */
export const offersPretrained = (form: Fields) => /^hf:/i.test(typedSource(form));

export const isSavedModel = (form: Fields) =>
  form.from === "saved" ? !offersPretrained(form) : /^mlflow:/i.test(typedSource(form));

/** A zoo's or a registry's own name for the model. A factory's would be `build` for everyone. */
export function defaultName({ from, source }: Fields) {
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

function sourceOf(form: Fields) {
  const [typed, file] = [typedSource(form), form.upload?.name ?? ""];
  if (form.from === "zoo") return typed;
  if (form.from === "saved") {
    if (isZip(file)) return typed;
    if (MODEL_FILE.test(file)) return file.replaceAll(":", "-");
    throw new Error(
      `${file} is not a .pt2, .pt, .pth or .pkl file. Weights alone go under Weights, beside a ` +
        "zoo model or code. For an ONNX model, export the original with torch.export.",
    );
  }
  // A single file goes by its own name, whichever was typed before the factory.
  if (!isZip(file)) return `${file.replaceAll(":", "-")}:${typed.split(":").at(-1)}`;
  if (typed.includes(":")) return typed;
  throw new Error(`Say which file of the zip has the factory, as in \`model.py:${typed}\`.`);
}

/** The request, without its files. */
export function toRequest(form: Fields) {
  const optional = (text: string) => text.trim() || undefined;
  const isSaved = isSavedModel(form);
  return {
    ...parseObject("Other options", form.other),
    source: sourceOf(form),
    arguments: (isSaved ? {} : parseObject("Arguments", form.arguments)) as never,
    inputs: form.inputs
      .split("\n")
      .map((line) => line.trim())
      .filter(Boolean),
    method: optional(form.method),
    mode: optional(form.mode) as "train" | "eval" | undefined,
    backward: form.backward,
    check: form.check,
    causal: form.causal ? form.causal === "true" : undefined,
    pretrained: form.pretrained && offersPretrained(form),
    profile: form.profile,
    autocast: ((form.profile && form.autocast) || undefined) as Schema<"Submission">["autocast"],
    trust: form.trust && isSaved,
    device: form.device,
    queue: optional(form.queue),
    description: optional(form.description),
    tags: commaList(form.tags),
    team: optional(form.team),
    parent: optional(form.parent),
    git_commit: optional(form.git_commit),
    weights_uri: optional(form.weights_uri),
  };
}

const isSet = (value: unknown) =>
  value !== null && value !== false && !["[]", "{}"].includes(toJson(value));

/** The form that sends a job again. Files that were dropped must be chosen again. */
export function fromJob({ model, submission: sent, ...files }: Schema<"JobSubmission">): Fields {
  const isFolder = /^(hf|mlflow):\./.test(sent.source);
  const isUploaded = Boolean(sent.upload) && (isFolder || !sent.source.startsWith("mlflow:"));
  const from = !isUploaded ? "zoo" : isFolder || MODEL_FILE.test(sent.source) ? "saved" : "code";
  const inZip = files.upload_kind === "zip" || isFolder;
  const [file = "", ...rest] = sent.source.split(":");
  const other = Object.entries(sent).filter(([name, value]) => !(name in EMPTY) && isSet(value));
  const attached = (name: string, digest: string, isKept: boolean) =>
    isKept ? { name, digest } : { name };
  const form: Fields = {
    ...EMPTY,
    from,
    source: from === "zoo" ? sent.source : "",
    factory: from !== "code" ? "" : inZip ? sent.source : rest.join(":"),
    place: from === "saved" && inZip ? sent.source : "",
    upload: isUploaded
      ? attached(inZip ? "upload.zip" : file, sent.upload ?? "", files.upload_kind !== null)
      : null,
    weights: sent.weights ? attached("the weights", sent.weights, files.files_kept) : null,
    device: sent.device ?? EMPTY.device,
    inputs: sent.inputs?.join("\n") ?? "",
    arguments: isSet(sent.arguments ?? {}) ? toJson(sent.arguments) : "",
    mode: sent.mode ?? "",
    method: sent.method === "forward" ? "" : (sent.method ?? ""),
    queue: sent.queue === "default" ? "" : (sent.queue ?? ""),
    tags: sent.tags?.join(", ") ?? "",
    parent: sent.parent ?? "",
    git_commit: sent.git_commit ?? "",
    weights_uri: sent.weights_uri ?? "",
    description: sent.description ?? "",
    backward: sent.backward ?? true,
    check: sent.check ?? true,
    causal: String(sent.causal ?? ""),
    pretrained: sent.pretrained ?? false,
    profile: sent.profile ?? false,
    autocast: sent.autocast ?? "",
    trust: sent.trust ?? false,
    other: other.length ? toJson(Object.fromEntries(other)) : "",
  };
  // A name that only repeats the source follows it, so that correcting a slip corrects both.
  return { ...form, name: model === defaultName(form) ? "" : model };
}
