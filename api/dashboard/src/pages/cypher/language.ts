import {
  acceptCompletion,
  autocompletion,
  completionKeymap,
  type CompletionSource,
} from "@codemirror/autocomplete";
import { HighlightStyle, StreamLanguage, syntaxHighlighting } from "@codemirror/language";
import { cypher } from "@codemirror/legacy-modes/mode/cypher";
import { Prec } from "@codemirror/state";
import { EditorView, keymap } from "@codemirror/view";
import { tags } from "@lezer/highlight";
import type { Schema } from "../../api/client";

const KEYWORDS = [
  "MATCH",
  "OPTIONAL MATCH",
  "WHERE",
  "WITH",
  "RETURN",
  "DISTINCT",
  "ORDER BY",
  "LIMIT",
  "UNWIND",
  "STARTS WITH",
  "CONTAINS",
  "$graph",
];

const colours = HighlightStyle.define([
  {
    tag: [tags.keyword, tags.definition(tags.variableName)],
    color: "var(--accent)",
    fontWeight: "600",
  },
  { tag: tags.string, color: "var(--good)" },
  { tag: tags.atom, color: "var(--orange)" },
  { tag: tags.standard(tags.variableName), color: "var(--violet)" },
  { tag: [tags.comment, tags.punctuation], color: "var(--muted)" },
]);

const theme = EditorView.theme({
  "&": { minHeight: "132px", maxHeight: "40vh" },
  "&.cm-focused": { outline: "none" },
  ".cm-scroller": { flexGrow: 1, fontFamily: "var(--mono)", fontSize: "13px", lineHeight: "1.6" },
  ".cm-content": { padding: "10px 0", caretColor: "var(--text)" },
  ".cm-gutters": { border: "none", background: "none", color: "var(--grey)", paddingLeft: "6px" },
  ".cm-placeholder": { color: "var(--grey)" },
  ".cm-tooltip": { border: "1px solid var(--line)", background: "var(--surface)" },
  ".cm-tooltip-autocomplete > ul > li[aria-selected]": {
    background: "var(--accent)",
    color: "var(--on-accent)",
  },
});

export const language = [StreamLanguage.define(cypher), syntaxHighlighting(colours), theme];

// Enter always starts a new line, and Tab takes a completion.
const keys = Prec.highest(
  keymap.of([
    { key: "Tab", run: acceptCompletion },
    ...completionKeymap.filter(({ key }) => key !== "Enter"),
  ]),
);

/** Labels and relationships after a colon, properties after a dot, and keywords elsewhere. */
export function completion(guide: Schema<"Guide"> | undefined) {
  const { labels = [], relationships = [] } = guide ?? {};
  const places: [RegExp, string[]][] = [
    [/\[\w*:\w*/, relationships.map(({ type }) => type)],
    [/\(\w*:\w*/, labels.map(({ label }) => label)],
    [/[a-z]\.\w*/, labels.flatMap(({ properties }) => properties)],
    [/[A-Z]{2,}|\$\w*/, KEYWORDS],
  ];
  const source: CompletionSource = (context) => {
    const [, words] = places.find(([before]) => context.matchBefore(before)) ?? [];
    const from = context.matchBefore(/[\w$]*/)?.from ?? context.pos;
    return words ? { from, options: [...new Set(words)].map((label) => ({ label })) } : null;
  };
  return [autocompletion({ override: [source], icons: false, defaultKeymap: false }), keys];
}
