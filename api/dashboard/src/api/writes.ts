// Writes that are sent once, and never overwrite someone else's.
import { useIsMutating, useMutation, useQueryClient } from "@tanstack/react-query";
import { useId, type MouseEvent } from "react";
import { conflictsOf, type Draft } from "../lib/drafts";
import { ApiError } from "./client";

interface WriteOptions {
  /** Names the write, so that a page which is opened again knows that it is still under way. */
  subject?: string;
  /** False where the write changes nothing that the page shows, or removes all of it. */
  refetch?: boolean;
}

/** A write of which only one is under way at a time. */
export function useWrite<Input = void, Result = unknown>(
  perform: (input: Input) => Promise<Result>,
  { subject, refetch }: WriteOptions = {},
) {
  const id = useId();
  const cache = useQueryClient();
  const mutationKey = [subject ?? id];
  const { mutate, data, error, isSuccess } = useMutation({
    mutationKey,
    mutationFn: perform,
    meta: { refetch },
  });
  const isPending = useIsMutating({ mutationKey }) > 0;
  /** `onSuccess` is called only if the component is still shown. */
  function send(input: Input, onSuccess?: (result: Result) => void) {
    // A second click can come before the render that disables the button.
    if (!cache.isMutating({ mutationKey })) mutate(input, { onSuccess });
  }
  return { send, data, error, isPending, isSuccess };
}

/** A click handler that ignores the second click of a double click, however quick the first was. */
export const once = (handle?: () => void) => (event: MouseEvent) =>
  event.detail > 1 ? event.preventDefault() : handle?.();

const ATTEMPTS = 3;

export interface Condition {
  "If-Match"?: string;
}

/** A record on the server, and how its form reads and writes it. */
export interface Target<Stored, Fields> {
  read: () => Promise<{ data?: Stored; response: Response }>;
  fieldsOf: (stored: Stored) => Fields;
  write: (changes: Partial<Fields>, stored: Stored, header: Condition) => Promise<unknown>;
}

/** Write a draft's touched fields, if none conflicts with the record at the moment of writing. */
export async function sendDraft<Stored, Fields>(
  draft: Draft<Fields>,
  { read, fieldsOf, write }: Target<Stored, Fields>,
) {
  for (let attempt = 1; Object.keys(draft.changes).length; attempt++) {
    const { data, response } = await read();
    if (conflictsOf(draft, fieldsOf(data as Stored)).length)
      throw new Error("Someone else changed this while you were editing, so nothing was saved.");
    try {
      const header = { "If-Match": response.headers.get("ETag") ?? undefined };
      return await write(draft.changes, data as Stored, header);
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
): Promise<Condition> {
  const { data, response } = await reading;
  if (data && !isAsShown(data)) throw new Error(otherwise);
  return { "If-Match": response.headers.get("ETag") ?? undefined };
}
