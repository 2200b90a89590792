import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { bracketMatching } from "@codemirror/language";
import { Compartment, Transaction } from "@codemirror/state";
import { EditorView, keymap, lineNumbers, placeholder } from "@codemirror/view";
import { useEffect, useEffectEvent, useRef } from "react";
import type { Schema } from "../../api/client";
import { completion, language } from "./language";

interface EditorProps {
  /** Each new object replaces the text. Between those, the editor owns it. */
  opened: { query: string };
  guide: Schema<"Guide"> | undefined;
  onChange: (value: string) => void;
  /** Given the text, since a key can follow the last edit sooner than a render does. */
  onRun: (value: string) => void;
}

const completions = new Compartment();

// Left to replace coloured text itself, Chrome adds an inline style, which the policy refuses.
const typingOverSelection = EditorView.domEventHandlers({
  beforeinput({ inputType, data }, view) {
    if (inputType !== "insertText" || data === null || view.state.selection.main.empty)
      return false;
    view.dispatch(view.state.replaceSelection(data), { userEvent: "input.type" });
    return true;
  },
});

export function Editor({ opened, guide, onChange, onRun }: EditorProps) {
  const host = useRef<HTMLDivElement>(null);
  const view = useRef<EditorView>(null);
  const changed = useEffectEvent(onChange);
  const run = useEffectEvent(onRun);

  useEffect(() => {
    // In a shadow root CodeMirror adds no <style>, which the content security policy would refuse.
    const root = host.current?.shadowRoot ?? host.current?.attachShadow({ mode: "open" });
    const editor = new EditorView({
      root,
      parent: root,
      extensions: [
        keymap.of([
          { key: "Mod-Enter", run: ({ state }) => (run(state.doc.toString()), true) },
          ...defaultKeymap,
          ...historyKeymap,
        ]),
        history(),
        lineNumbers(),
        bracketMatching(),
        language,
        typingOverSelection,
        completions.of([]),
        placeholder("MATCH (m:Model) RETURN m.name"),
        EditorView.lineWrapping,
        EditorView.contentAttributes.of({ "aria-label": "Query" }),
        EditorView.updateListener.of((update) => {
          const isTyped = !update.transactions.some((each) => each.annotation(Transaction.remote));
          if (update.docChanged && isTyped) changed(update.state.doc.toString());
        }),
      ],
    });
    view.current = editor;
    return () => editor.destroy();
  }, []);

  useEffect(
    () => view.current?.dispatch({ effects: completions.reconfigure(completion(guide)) }),
    [guide],
  );

  useEffect(() => {
    const shown = view.current?.state.doc.toString() ?? "";
    if (shown !== opened.query)
      view.current?.dispatch({
        changes: { from: 0, to: shown.length, insert: opened.query },
        annotations: Transaction.remote.of(true),
      });
  }, [opened]);

  return <div ref={host} className="editor" />;
}
