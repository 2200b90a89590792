// Writes the API's types from its OpenAPI document; with --check, fails if they have drifted.
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import openapiTS, { astToString } from "openapi-typescript";

const file = new URL("../src/api/schema.d.ts", import.meta.url);
const python = process.env.PYTHON ?? "python";
const document = execFileSync(python, ["-m", "catalog_api", "--openapi"], { encoding: "utf8" });
const types =
  "// Generated from the API's OpenAPI document by `npm run types`.\n" +
  astToString(await openapiTS(JSON.parse(document), { defaultNonNullable: false }), {
    formatOptions: { removeComments: true },
  });

if (!process.argv.includes("--check")) {
  writeFileSync(file, types);
} else if (readFileSync(file, "utf8") !== types) {
  console.error(
    "The API has changed. Run `npm run types` in api/dashboard, and commit the result.",
  );
  process.exit(1);
}
