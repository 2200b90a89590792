// What was typed and not yet sent: notes, submissions and queries alike.
//
// A draft belongs to one subject, and through `stored.ts` to one person. It holds the touched
// fields, and what each was typed over. A conflict is never stored: it follows from the draft and
// the record as it is now, so closing a dialog or reloading cannot skip it.
import { useSyncExternalStore, type ChangeEvent } from "react";
import { read, write } from "./stored";

export interface Draft<Fields> {
  changes: Partial<Fields>;
  /** For each touched field, the value that it was typed over. */
  base: Partial<Fields>;
}

export const UNTOUCHED = { changes: {}, base: {} };

const same = (a: unknown, b: unknown) => JSON.stringify(a) === JSON.stringify(b);
const namesOf = <Fields>(fields: Partial<Fields>) => Object.keys(fields) as (keyof Fields)[];

function without<Fields>(fields: Partial<Fields>, name: keyof Fields) {
  return Object.fromEntries(
    Object.entries(fields).filter(([other]) => other !== name),
  ) as Partial<Fields>;
}

/** Type `changes` over the record that is `shown`. A field typed back to that is untouched again. */
export function edited<Fields>(draft: Draft<Fields>, changes: Partial<Fields>, shown: Fields) {
  let next = draft;
  for (const name of namesOf(changes))
    next = same(changes[name], shown[name])
      ? { changes: without(next.changes, name), base: without(next.base, name) }
      : {
          changes: { ...next.changes, [name]: changes[name] },
          base: { [name]: shown[name], ...next.base },
        };
  return next;
}

/**
 * The touched fields that someone else has given another value.
 *
 * With "mine" typed over "old", there is a conflict if the record now has "theirs", and none if it
 * has "old" or "mine".
 */
export const conflictsOf = <Fields>({ changes, base }: Draft<Fields>, current: Fields) =>
  namesOf(changes).filter(
    (name) => !same(current[name], base[name]) && !same(current[name], changes[name]),
  );

export type Choice = "mine" | "theirs";

/** Settle a conflict with the value that is `shown`. A later value is a new conflict. */
export function settled<Fields>(
  draft: Draft<Fields>,
  name: keyof Fields,
  choice: Choice,
  shown: Fields,
): Draft<Fields> {
  const theirs = { [name]: shown[name] } as Partial<Fields>;
  if (choice === "theirs") return edited(draft, theirs, shown);
  return { ...draft, base: { ...draft.base, ...theirs } };
}

/** A tab's drafts, by subject. They outlive pages and reloads, though their files only pages. */
export class Drafts {
  private readonly loaded = new Map<string, Draft<unknown>>();
  private readonly listeners = new Set<() => void>();

  get<Fields>(subject: string) {
    if (!this.loaded.has(subject))
      this.loaded.set(subject, read("sessionStorage", `drafts.${subject}`) ?? UNTOUCHED);
    return this.loaded.get(subject) as Draft<Fields>;
  }

  set<Fields>(subject: string, draft: Draft<Fields>) {
    const isTouched = namesOf(draft.changes).length > 0;
    this.loaded.set(subject, isTouched ? draft : UNTOUCHED);
    write("sessionStorage", `drafts.${subject}`, isTouched ? draft : undefined);
    for (const listener of this.listeners) listener();
  }

  end = (subject: string) => this.set(subject, UNTOUCHED);

  subscribe = (listener: () => void) => {
    this.listeners.add(listener);
    return () => void this.listeners.delete(listener);
  };
}

export const drafts = new Drafts();

type NameOf<Fields, Value> = string &
  { [Name in keyof Fields]: Fields[Name] extends Value ? Name : never }[keyof Fields];

/** A form over `current`. Its untouched fields follow the record as that changes. */
export function useDraft<Fields extends object>(subject: string, current: Fields) {
  const latest = () => drafts.get<Fields>(subject);
  const draft = useSyncExternalStore(drafts.subscribe, latest);
  const values: Fields = { ...current, ...draft.changes };
  const edit = (changes: Partial<Fields>) =>
    drafts.set(subject, edited(latest(), changes, current));
  return {
    subject,
    draft,
    current,
    values,
    isTouched: draft !== UNTOUCHED,
    conflicts: conflictsOf(draft, current),
    edit,
    settle: (name: keyof Fields, choice: Choice) =>
      drafts.set(subject, settled(latest(), name, choice, current)),
    end: () => drafts.end(subject),
    /** The props of a text field or a select. */
    text: (name: NameOf<Fields, string>) => ({
      name,
      value: values[name] as string,
      onChange: (event: ChangeEvent<{ value: string }>) =>
        edit({ [name]: event.target.value } as Partial<Fields>),
    }),
    checkbox: (name: NameOf<Fields, boolean>) => ({
      name,
      type: "checkbox",
      checked: values[name] as boolean,
      onChange: (event: ChangeEvent<HTMLInputElement>) =>
        edit({ [name]: event.target.checked } as Partial<Fields>),
    }),
  };
}

export type Form<Fields extends object> = ReturnType<typeof useDraft<Fields>>;
