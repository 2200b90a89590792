import { useState } from "react";

const PREFIX = "torch-catalog.v1.";

export function readStored<T>(key: string, fallback: T): T {
  try {
    return (JSON.parse(localStorage.getItem(PREFIX + key) ?? "null") as T | null) ?? fallback;
  } catch {
    return fallback;
  }
}

/** State that this browser keeps between visits. */
export function useStored<T>(key: string, fallback: T) {
  const [value, setValue] = useState(() => readStored(key, fallback));
  function store(next: T) {
    setValue(next);
    try {
      localStorage.setItem(PREFIX + key, JSON.stringify(next));
    } catch {
      // Storage is full or forbidden, so the value lasts until the page closes.
    }
  }
  return [value, store] as const;
}
