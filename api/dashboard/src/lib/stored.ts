// What this browser keeps. All but the theme belongs to the person who is signed in.
import { useState } from "react";

const PREFIX = "torch-catalog.v1.";
const OWNER = "owner";
const EVERYONES = "theme";

// By name, since a browser that forbids storage throws on the first mention of it.
const PLACES = ["localStorage", "sessionStorage"] as const;
type Place = (typeof PLACES)[number];

export function read<T>(place: Place, key: string): T | undefined {
  try {
    return (JSON.parse(globalThis[place].getItem(PREFIX + key) ?? "null") as T | null) ?? undefined;
  } catch {
    return undefined;
  }
}

/** `undefined` removes the key. A File cannot be kept, and is left out of the value. */
export function write(place: Place, key: string, value: unknown) {
  const withoutFiles = (_: string, part: unknown) => (part instanceof File ? undefined : part);
  try {
    if (value === undefined) globalThis[place].removeItem(PREFIX + key);
    else globalThis[place].setItem(PREFIX + key, JSON.stringify(value, withoutFiles));
  } catch {
    // Storage is full or forbidden, so the value lasts until the page closes.
  }
}

function forget(place: Place) {
  try {
    for (const key of Object.keys(globalThis[place]))
      if (key.startsWith(PREFIX) && key !== PREFIX + EVERYONES) globalThis[place].removeItem(key);
  } catch {
    // Storage is forbidden, and so holds nothing.
  }
}

export const forgetAll = () => PLACES.forEach(forget);

/** Give the storage to the person who has signed in, without what anyone else left in it. */
export function handTo(person: string) {
  for (const place of PLACES) {
    if ((read<string>(place, OWNER) ?? person) !== person) forget(place);
    write(place, OWNER, person);
  }
}

export const readStored = <T>(key: string, fallback: T) => read<T>("localStorage", key) ?? fallback;

/** State that this browser keeps between visits. */
export function useStored<T>(key: string, fallback: T) {
  const [value, setValue] = useState(() => readStored(key, fallback));
  function store(next: T) {
    setValue(next);
    write("localStorage", key, next);
  }
  return [value, store] as const;
}
