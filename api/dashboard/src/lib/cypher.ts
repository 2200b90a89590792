/** The query without its comments, strings and quoted names. */
const codeOf = (query: string) =>
  query.replace(/\/\/.*|\/\*[^]*?\*\/|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`[^`]*`/g, " ");

export const usesGraph = (query: string) => /\$graph\b/.test(codeOf(query));

/** It holds only spaces, comments and semicolons. */
export const isBlank = (query: string) => !query.replace(/\/\/.*|\/\*[^]*?\*\/|[\s;]/g, "");

export const isExplain = (query: string) =>
  /^\s*(CYPHER(\s+(\d+|\w+\s*=\s*\w+))*\s+)?EXPLAIN\b/i.test(codeOf(query));

const BEFORE_CARET = 28;

/** Split a syntax error into its words, and the line that it points at, cut to show the caret. */
export function splitError(message: string) {
  const [, words = message, line, indent = ""] =
    /^([^]*?)\n([^\n]*)\n( *)\^\s*$/.exec(message) ?? [];
  if (line === undefined) return { words };
  const start = Math.max(0, indent.length - BEFORE_CARET);
  const shown = start ? `…${line.slice(start + 1)}` : line;
  return { words, pointed: `${shown}\n${indent.slice(start)}^` };
}
