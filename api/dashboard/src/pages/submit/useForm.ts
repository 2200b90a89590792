import { useRef, useState, type ChangeEvent } from "react";
import { writeDraft } from "../../lib/drafts";
import { EMPTY, type Draft } from "./draft";
import type { Chosen, Keep } from "./submission";

type Fields = typeof EMPTY;
type NameOf<T> = { [Name in keyof Fields]: Fields[Name] extends T ? Name : never }[keyof Fields];

// Storage cannot hold a File, so these outlive navigation but not a reload.
const chosenFiles = new Map<string, Chosen>();

/** The form's state, which is kept under `key` as it changes. */
export function useForm(key: string, initial: Draft) {
  const [state, setState] = useState({
    draft: initial,
    chosen: (initial !== EMPTY && chosenFiles.get(key)) || {},
  });
  // A request that is under way goes on keeping things after the page is left.
  const latest = useRef(state);
  const keep: Keep = (changes, files) => {
    const draft = { ...latest.current.draft, job: undefined, ...changes };
    latest.current = { draft, chosen: { ...latest.current.chosen, ...files } };
    writeDraft(key, draft);
    chosenFiles.set(key, latest.current.chosen);
    setState(latest.current);
  };
  return {
    ...state,
    keep,
    text: (name: NameOf<string>) => ({
      name,
      value: state.draft[name],
      onChange: (event: ChangeEvent<{ value: string }>) => keep({ [name]: event.target.value }),
    }),
    checkbox: (name: NameOf<boolean>) => ({
      name,
      type: "checkbox",
      checked: state.draft[name],
      onChange: (event: ChangeEvent<HTMLInputElement>) => keep({ [name]: event.target.checked }),
    }),
  };
}

export type Form = ReturnType<typeof useForm>;
