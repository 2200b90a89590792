// What was typed and not yet sent. A tab keeps it across pages, reloads and signing in again.
import { useCallback } from "react";
import { read, write } from "./stored";

const PREFIX = "draft.";

export const readDraft = <T>(key: string) => read<T>("sessionStorage", PREFIX + key);

/** `undefined` forgets the draft. */
export const writeDraft = (key: string, value: unknown) =>
  write("sessionStorage", PREFIX + key, value);

type Touched = Record<string, string | boolean>;

/** Spread on a form with uncontrolled fields, to keep those that are touched. */
export function useFormDraft(key: string | undefined) {
  const ref = useCallback(
    (form: HTMLFormElement | null) => {
      for (const [name, value] of Object.entries((key && readDraft<Touched>(key)) || {})) {
        const field = form?.elements.namedItem(name);
        if (field)
          Object.assign(field, typeof value === "boolean" ? { checked: value } : { value });
      }
    },
    [key],
  );
  function onInput({ target }: { target: EventTarget }) {
    const { name, type, value, checked } = target as HTMLInputElement;
    if (!key || !name || type === "file" || type === "password") return;
    writeDraft(key, { ...readDraft<Touched>(key), [name]: type === "checkbox" ? checked : value });
  }
  return { ref, onInput };
}
