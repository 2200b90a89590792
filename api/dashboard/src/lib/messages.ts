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
  [/(?:with )?--causal\b/g, "under “Should be causal”"],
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
];

const INVALID = "The request is not valid. ";

/** The labels that are not their field's name in words. */
const LABELS: Record<string, string> = {
  url: "Address",
  q: "The search",
  weights_uri: "Weights URI",
  fits: "Fits in",
  min_params: "Parameters from",
  max_params: "Parameters to",
};

/** What a validator says, as the end of a sentence about the field. */
const RULES: [RegExp, string][] = [
  [/^String should have at least 1 character$/, "cannot be empty"],
  [/^\w+ should have at most (\d+ \w+).*/, "can have at most $1"],
  [/^String should match pattern.*/, "has characters that it cannot hold"],
  [/^Input should be greater than or equal to/, "must be at least"],
  [/^Input should be less than or equal to/, "must be at most"],
  [/^Input should be a valid integer.*/, "must be a whole number"],
  [/^(?:Input|URL scheme) should be/, "must be"],
  [/^Field required$/, "is needed"],
  [/^There is no such field$/, "is not an option"],
];

/** `tags.0: String should have at most 128 characters` is about each of the Tags. */
function faultInWords(fault: string) {
  const [, field, item, message] = /^(\w+)(\.\d+)?[\w.]*: ([^]*)/.exec(fault) ?? [];
  if (!field || !message) return fault;
  if (field === "body") return message;
  const label =
    LABELS[field] ?? field.charAt(0).toUpperCase() + field.slice(1).replaceAll("_", " ");
  const subject = item ? `Each of the ${label.toLowerCase()}` : label;
  const rule = RULES.find(([words]) => words.test(message));
  if (rule) return `${subject} ${message.replace(...rule)}`;
  return /^must /.test(message) ? `${subject} ${message}` : `${label}: ${message}`;
}

const faultsInWords = (faults: string) =>
  faults
    .slice(INVALID.length, -1)
    .split(/; (?=[\w.]+: )/)
    .map(faultInWords)
    .join(". ") + ".";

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
  if (detail?.startsWith(INVALID)) return forScreen(faultsInWords(detail));
  if (detail) return BY_CODE[code] ?? forScreen(detail);
  if (status === 413) return "That is too large for the proxy in front of the catalog.";
  return `The catalog did not answer (${status}). It may be restarting.`;
}

/** Part a job's error into its cause and the frames of its traceback, which would bury the cause. */
export function causeAndFrames(error: string) {
  const frames = /^(?: {2}File ".*\n(?: {4}.*\n)*)+/m.exec(error)?.[0] ?? "";
  return { cause: error.replace(frames, ""), frames };
}
