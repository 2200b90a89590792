// The API words its messages for programs and the command line. These reword them for the screen.

/** The control that does what a flag does. */
const CONTROLS: [RegExp, string][] = [
  [/--device meta\b/g, "Device “Without weights”"],
  [/--device auto\b/g, "Device “Automatic”"],
  [/as in --input (\S+?)([,.]?(?:\s|$))/g, "as in `$1` under Inputs$2"],
  [/(?:with )?--input\b/g, "under Inputs"],
  [/(?:with )?--method\b/g, "under Method"],
  [/(?:with )?--name\b/g, "under Name"],
  [/(?:with )?--weights\b/g, "under Weights"],
  [/Add --trust(?: \(trust=True\))?/g, "Tick “Trust this model”"],
  [
    / a zoo's, such as (\S+), or a factory like this one[^]*/g,
    " a zoo's, such as $1, or your code.",
  ],
  [/as FOLDER:file\.py:factory/g, "as a zip"],
  [/name the folder that holds both, as in FOLDER:model\.pt/g, "upload a zip of both"],
  [/(?:with )?--arg\b/g, "under Arguments"],
  [/\s*`catalog (?:models|jobs)` lists them\./g, ""],
  [/if `catalog workers` lists none/g, "if the Jobs page lists none"],
  [/An admin can make another with `catalog token[^`]*`\./g, "Ask an admin for that role."],
  [/^The request is not valid\. /g, ""],
];

const BY_CODE: Record<string, string> = {
  "precondition-failed": "Someone changed this a moment ago. Check it, and try again.",
};

/** Reword a job's error or a problem's detail. Commands in backticks stay as they are. */
export function forScreen(message: string) {
  let reworded = message;
  for (const [words, replacement] of CONTROLS) {
    reworded = reworded.replace(
      new RegExp(`${words.source}|(?<command>\`catalog [^\`]*\`)`, "g"),
      (found, ...rest) =>
        (rest.at(-1) as { command?: string }).command ?? found.replace(words, replacement),
    );
  }
  return reworded;
}

export interface Problem {
  code?: string;
  detail?: string;
}

/** What to tell the user about a response that failed. A proxy's response has no problem. */
export function problemText(status: number, { code = "", detail }: Problem) {
  if (status === 401)
    return detail?.includes("CATALOG_TOKEN, or")
      ? "This token is unknown, expired or revoked. Get a new one."
      : detail?.includes("Authorization")
        ? "You are signed out. Sign in again."
        : (detail ?? "Sign in again.");
  if (detail?.startsWith("There is no route"))
    return "Nothing has that name. If the catalog was just upgraded, reload the page.";
  if (detail) return BY_CODE[code] ?? forScreen(detail);
  if (status === 413) return "That is too large for the proxy in front of the catalog.";
  return `The catalog did not answer (${status}). It may be restarting.`;
}

/** Part a job's error into its cause and the frames of its traceback, which would bury the cause. */
export function causeAndFrames(error: string) {
  const frames = /^(?: {2}File ".*\n(?: {4}.*\n)*)+/m.exec(error)?.[0] ?? "";
  return { cause: error.replace(frames, ""), frames };
}
