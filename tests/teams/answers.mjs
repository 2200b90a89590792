// Prints what the exported page answers to each request. Run it from api/dashboard.
import { createRequire } from "node:module";
import { json } from "node:stream/consumers";
import { pathToFileURL } from "node:url";

const vite = createRequire(`${process.cwd()}/`).resolve("vite");
const { runnerImport } = await import(pathToFileURL(vite));
const { module } = await runnerImport("./src/standalone/routes.ts");
const answers = (await json(process.stdin)).map(([data, requests]) => {
  const answer = module.routes(data);
  return requests.map(([route, query]) => answer(route, { query }));
});
console.log(JSON.stringify(answers));
