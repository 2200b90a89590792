import { body, http } from "../../api/client";
import { commaList } from "../../lib/format";
import { parseObject } from "../../lib/json";
import { fieldsOf } from "../../ui/inputs";

/** The name that the command line would give: `hf:org/Tiny-LM` gives `tiny-lm`. */
export function defaultName(source: string) {
  const last = source.split(/[:/\\]/).findLast(Boolean) ?? "";
  return last
    .toLowerCase()
    .replace(/\.json$/, "")
    .replace(/[^a-z0-9._-]+/g, "-")
    .replace(/^[._-]+|[._-]+$/g, "")
    .slice(0, 128);
}

async function upload(file: File) {
  const stored = await body(
    http.POST("/api/v1/uploads", {
      body: file as never,
      bodySerializer: (raw) => raw,
      headers: { "Content-Type": "application/octet-stream" },
    }),
  );
  return stored.upload;
}

function sourceIn(file: File, factory: string) {
  if (factory.includes(":")) return factory;
  if (/\.zip$/i.test(file.name))
    throw new Error(`Say which file of the zip has the factory, as in \`model.py:${factory}\`.`);
  return `${file.name}:${factory}`;
}

/** Send the form, and its file if it has one. */
export async function submit(form: HTMLFormElement) {
  const field = fieldsOf(form);
  const optional = (name: string) => field(name) || undefined;
  const file = new FormData(form).get("file");
  const name = field("name") || defaultName(field("source"));
  if (!name) throw new Error("No name can be made from that source. Type one.");
  const request = {
    source: file instanceof File ? sourceIn(file, field("source")) : field("source"),
    arguments: parseObject("Arguments", field("arguments")) as never,
    inputs: field("inputs")
      .split("\n")
      .map((line) => line.trim())
      .filter(Boolean),
    method: optional("method"),
    mode: optional("mode") as "train" | "eval" | undefined,
    backward: field("backward") !== "",
    pretrained: field("pretrained") !== "",
    device: field("device"),
    queue: optional("queue"),
    description: optional("description"),
    tags: commaList(field("tags")),
    team: optional("team"),
  };
  return body(
    http.POST("/api/v1/models/{name}/versions", {
      params: { path: { name } },
      body: { ...request, upload: file instanceof File ? await upload(file) : undefined },
    }),
  );
}
