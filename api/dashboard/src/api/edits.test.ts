import { expect, test } from "vitest";
import { ApiError } from "./client";
import { EditConflict, saveEdit } from "./edits";

const base = { description: "old", tags: ["a"] };
type Notes = typeof base;

/** Save `edited` while the record goes through `states`, one for each read. */
async function save(edited: Notes, ...states: Notes[]) {
  const written: Partial<Notes>[] = [];
  let reads = 0;
  await saveEdit({
    base,
    edited,
    read: async () => ({
      data: states[reads++],
      response: new Response(null, { headers: { ETag: String(reads) } }),
    }),
    write: async (changes, header) => {
      if (header["If-Match"] !== String(states.length)) throw new ApiError("", 412);
      written.push(changes);
    },
  });
  return written;
}

test("only touched fields are sent, so another's change to the rest stands", async () => {
  const written = await save({ ...base, tags: ["b"] }, { ...base, description: "theirs" });
  expect(written).toEqual([{ tags: ["b"] }]);
});

test("an edit that touches nothing sends nothing", async () => {
  expect(await save({ ...base, tags: ["a"] }, base)).toEqual([]);
});

test("a change that comes between the read and the write is a conflict", async () => {
  const theirs = { ...base, description: "theirs" };
  const error = await save({ ...base, description: "mine" }, base, theirs).catch((e: unknown) => e);
  expect(error).toEqual(new EditConflict(["description"], theirs));
});

test("the same change by both is no conflict", async () => {
  const edited = { ...base, description: "new" };
  expect(await save(edited, base, edited)).toEqual([{ description: "new" }]);
});
