import { expect, test } from "vitest";
import { parseJson, toJson } from "../../lib/json";
import { defaultName, EMPTY, fromJob, toRequest } from "./form";

test.each([
  ["hf:org/Tiny-LM@v1", "tiny-lm"],
  ["hf:org/sd:unet", "sd-unet"],
  ["mlflow:Fraud Net/3", "fraud-net"],
  ["package.module:build", ""],
])("%s is named %s", (source, name) => {
  expect(defaultName({ ...EMPTY, source })).toBe(name);
});

test("options that a source cannot use are not sent", () => {
  const draft = { ...EMPTY, pretrained: true, trust: true };
  const sent = (source: string) => toRequest({ ...draft, source });
  expect(sent("torchvision:resnet18")).toMatchObject({ pretrained: false, trust: false });
  expect(sent("hf:org/name")).toMatchObject({ pretrained: true, trust: false });
  expect(sent("mlflow:name/1")).toMatchObject({ pretrained: false, trust: true });
});

test.each([
  ["nets/model.py:build", "zip", '{"scale":1.0}'],
  ["net.py:build", "python", "{}"],
  ["runs/best.pt", "zip", "{}"],
  ["net.pt2", "model", "{}"],
  ["mlflow:.", "zip", "{}"],
] as const)("a job of %s is sent again as it was", (source, upload_kind, typed) => {
  const submission = { source, upload: "d", inputs: ["1x3"], arguments: parseJson(typed) as never };
  const draft = fromJob({ model: "m", submission, upload_kind, files_kept: true });
  const request = toRequest(draft);
  expect([request.source, request.inputs, draft.upload?.digest]).toEqual([source, ["1x3"], "d"]);
  expect(toJson(request.arguments)).toBe(typed);
});

const job = (model: string, submission: object, upload_kind: "python" | "zip" | null = null) =>
  fromJob({
    model,
    submission: submission as never,
    upload_kind,
    files_kept: upload_kind !== null,
  });

test.each(["python", "zip"] as const)(
  "another file in place of a %s upload goes by its own name",
  (kind) => {
    const form = job("m", { source: "old.py:build", upload: "d" }, kind);
    expect(toRequest({ ...form, upload: { name: "new.py" } }).source).toBe("new.py:build");
  },
);

test("a name that came from a mistyped source follows its correction, and a chosen one stays", () => {
  const slip = { source: "torchvision:resnet81" };
  expect([job("resnet81", slip).name, job("ranker", slip).name]).toEqual(["", "ranker"]);
});

test("no option of a job is dropped, and lost weights are asked for again", () => {
  const options = { profile: true, autocast: "bfloat16", batch_dims: { x: 1 } };
  const form = job("m", { source: "hf:org/name", weights: "d", ...options });
  expect(toRequest(form)).toMatchObject(options);
  expect(form.weights).toEqual({ name: "the weights" });
});
