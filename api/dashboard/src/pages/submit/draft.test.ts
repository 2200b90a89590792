import { expect, test } from "vitest";
import { parseJson, toJson } from "../../lib/json";
import { defaultName, EMPTY, fromJob, toRequest } from "./draft";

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
  const sent = (source: string) => toRequest({ ...draft, source }, "");
  expect(sent("torchvision:resnet18")).toMatchObject({ pretrained: false, trust: false });
  expect(sent("hf:org/name")).toMatchObject({ pretrained: true, trust: false });
  expect(sent("mlflow:name/1")).toMatchObject({ pretrained: false, trust: true });
});

test.each([
  ["nets/model.py:build", "zip", '{"scale":1.0}'],
  ["runs/best.pt", "zip", "{}"],
  ["net.pt2", "model", "{}"],
  ["mlflow:.", "zip", "{}"],
] as const)("a job of %s is sent again as it was", (source, upload_kind, typed) => {
  const submission = { source, upload: "d", inputs: ["1x3"], arguments: parseJson(typed) as never };
  const draft = fromJob({ model: "m", submission, upload_kind, files_kept: true });
  const request = toRequest(draft, draft.upload?.name ?? "");
  expect([request.source, request.inputs, draft.upload?.digest]).toEqual([source, ["1x3"], "d"]);
  expect(toJson(request.arguments)).toBe(typed);
});
