// Edits that never overwrite someone else's: only touched fields are sent, on the condition that
// the record is still as it was just read.
import { toJson } from "../lib/json";
import { ApiError } from "./client";

const ATTEMPTS = 3;

const same = (a: unknown, b: unknown) => toJson(a ?? null) === toJson(b ?? null);

/** The fields of `edited` that differ from `base`. */
export function touched<Fields extends object>(base: Fields, edited: Fields) {
  return Object.fromEntries(
    Object.entries(edited).filter(([name, value]) => !same(base[name as keyof Fields], value)),
  ) as Partial<Fields>;
}

/** Someone else has given `fields` other values. `current` is the record as it is now. */
export class EditConflict<Fields> extends Error {
  constructor(
    readonly fields: (keyof Fields & string)[],
    readonly current: Fields,
  ) {
    super("Someone else changed this while you were editing it. Nothing was saved.");
  }
}

export interface Edit<Fields> {
  /** The record when editing began. */
  base: Fields;
  edited: Fields;
  read: () => Promise<{ data?: Fields; response: Response }>;
  write: (changes: Partial<Fields>, header: { "If-Match"?: string }) => Promise<unknown>;
}

/** Save the touched fields. Throws EditConflict if someone else has changed one of them. */
export async function saveEdit<Fields extends object>({ base, edited, read, write }: Edit<Fields>) {
  const changes = touched(base, edited);
  const names = Object.keys(changes) as (keyof Fields & string)[];
  for (let attempt = 1; names.length; attempt++) {
    const { data: current = base, response } = await read();
    const clashes = names.filter(
      (name) => !same(current[name], base[name]) && !same(current[name], edited[name]),
    );
    if (clashes.length) throw new EditConflict(clashes, current);
    try {
      return await write(changes, { "If-Match": response.headers.get("ETag") ?? undefined });
    } catch (error) {
      if (!(error instanceof ApiError && error.status === 412) || attempt === ATTEMPTS) throw error;
    }
  }
}

/** The header for a write that must find the record as the screen shows it. */
export async function ifUnchanged<Shown>(
  reading: Promise<{ data?: Shown; response: Response }>,
  isAsShown: (current: Shown) => boolean,
  otherwise: string,
) {
  const { data, response } = await reading;
  if (data && !isAsShown(data)) throw new Error(otherwise);
  return { "If-Match": response.headers.get("ETag") ?? undefined };
}
