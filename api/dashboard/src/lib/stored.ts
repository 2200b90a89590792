import { useState } from "react";

const PREFIX = "torch-catalog.v1.";

// By name, since a browser that forbids storage throws on the first mention of it.
type Place = "localStorage" | "sessionStorage";

export function read<T>(place: Place, key: string): T | undefined {
  try {
    return (JSON.parse(window[place].getItem(PREFIX + key) ?? "null") as T | null) ?? undefined;
  } catch {
    return undefined;
  }
}

export function write(place: Place, key: string, value: unknown) {
  try {
    if (value === undefined) window[place].removeItem(PREFIX + key);
    else window[place].setItem(PREFIX + key, JSON.stringify(value));
  } catch {
    // Storage is full or forbidden, so the value lasts until the page closes.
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
