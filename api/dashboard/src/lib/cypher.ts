/** The query without its comments, strings and quoted names. */
const codeOf = (query: string) =>
  query.replace(/\/\/.*|\/\*[^]*?\*\/|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`[^`]*`/g, " ");

export const usesGraph = (query: string) => /\$graph\b/.test(codeOf(query));

export const isExplain = (query: string) =>
  /^\s*(CYPHER(\s+(\d+|\w+\s*=\s*\w+))*\s+)?EXPLAIN\b/i.test(codeOf(query));
