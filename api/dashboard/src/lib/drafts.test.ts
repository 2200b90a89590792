// The draft as a state machine: seeded random steps, against a plain account of what the user saw.
import { beforeEach, expect, test, vi } from "vitest";
import { ApiError } from "../api/client";
import { sendDraft } from "../api/writes";
import { conflictsOf, Drafts, edited, settled, type Choice } from "./drafts";
import { forgetAll, handTo, read, write } from "./stored";

const FIELDS = ["description", "team"] as const;
type Field = (typeof FIELDS)[number];
type Notes = Record<Field, string>;

/** As in a browser, its own keys are those that were set. */
class MemoryStorage {
  getItem = (key: string) => (Reflect.get(this, key) as string | undefined) ?? null;
  setItem = (key: string, value: string) => Reflect.set(this, key, value);
  removeItem = (key: string) => Reflect.deleteProperty(this, key);
}

beforeEach(() => {
  vi.stubGlobal("sessionStorage", new MemoryStorage());
  vi.stubGlobal("localStorage", new MemoryStorage());
});

function chooser(seed: number) {
  let state = seed;
  return <T>(options: readonly T[]) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return options[Math.floor((state / 2 ** 32) * options.length)] as T;
  };
}

async function play(seed: number, outcomes: Set<string>) {
  const pick = chooser(seed);
  // Few texts, so that two people often type the same one, or an earlier one.
  const text = () => pick(["a", "b", "c", ""]);
  const server = { notes: { description: "a", team: "a" } as Notes, revision: 0 };
  let [tab, shown, person] = [new Drafts(), server.notes, "ana"];
  // The account: what the user typed, and the text that they saw and meant to replace.
  const typed = new Map<Field, { text: string; replaces: string }>();
  const draft = () => tab.get<Notes>("model");
  const clashes = (notes: Notes) =>
    [...typed].filter(([name, { text, replaces }]) => ![text, replaces].includes(notes[name]));

  function colleagueSaves() {
    server.notes = { ...server.notes, [pick(FIELDS)]: text() };
    server.revision++;
  }
  function reload() {
    [tab, shown] = [new Drafts(), server.notes];
    handTo(person);
  }
  function choose(choice: Choice) {
    const [name] = conflictsOf(draft(), shown);
    if (!name) return;
    tab.set("model", settled(draft(), name, choice, shown));
    if (choice === "theirs") typed.delete(name);
    else typed.set(name, { text: typed.get(name)?.text ?? "", replaces: shown[name] });
  }
  async function send() {
    let isRaced = pick([true, false, false]);
    const error = await sendDraft(draft(), {
      fieldsOf: (notes: Notes) => notes,
      read: async () => ({
        data: server.notes,
        response: new Response(null, { headers: { ETag: String(server.revision) } }),
      }),
      async write(changes, _, header) {
        if (isRaced) colleagueSaves();
        isRaced = false;
        if (header["If-Match"] !== String(server.revision)) throw new ApiError("", 412);
        // Nothing is overwritten unseen, and only what was typed is written.
        expect(clashes(server.notes)).toEqual([]);
        expect(changes).toEqual(Object.fromEntries([...typed].map(([n, { text }]) => [n, text])));
        server.notes = { ...server.notes, ...changes };
        server.revision++;
        outcomes.add("written");
      },
    }).then(
      () => undefined,
      (error: Error) => error,
    );
    shown = server.notes;
    if (error) {
      expect(error.message).toMatch("Someone else changed this");
      expect(clashes(shown)).not.toEqual([]);
      return outcomes.add("refused");
    }
    for (const [name, { text }] of typed) expect(server.notes[name]).toBe(text);
    tab.end("model");
    typed.clear();
  }
  function edit() {
    const [name, value] = [pick(FIELDS), text()];
    tab.set("model", edited(draft(), { [name]: value }, shown));
    if (value === shown[name]) typed.delete(name);
    else typed.set(name, { text: value, replaces: typed.get(name)?.replaces ?? shown[name] });
  }
  const steps = [
    edit,
    edit,
    edit,
    send,
    colleagueSaves,
    reload,
    // Escape closes the dialog, which holds nothing. It opens again over the record as it is now.
    () => (shown = server.notes),
    () => choose("mine"),
    () => choose("theirs"),
    () => tab.set("other", edited(tab.get<Notes>("other"), { team: "z" }, shown)),
    function signIn() {
      const [next, signsOut] = [pick(["ana", "ana", "ana", "bo"]), pick([true, false, false])];
      if (signsOut) forgetAll();
      if (signsOut || next !== person) typed.clear();
      person = next;
      reload();
    },
  ];

  forgetAll();
  reload();
  for (let step = 0; step < 80; step++) {
    await pick(steps)();
    const at = `seed ${seed}, step ${step}`;
    const texts = Object.fromEntries([...typed].map(([name, { text }]) => [name, text]));
    expect(draft().changes, at).toEqual(texts);
    expect(new Set(conflictsOf(draft(), shown)), at).toEqual(
      new Set(clashes(shown).map(([name]) => name)),
    );
  }
}

test("no text is lost, overwritten unseen or shown to another person", async () => {
  const outcomes = new Set<string>();
  for (let seed = 1; seed <= 150; seed++) await play(seed, outcomes);
  expect(outcomes).toEqual(new Set(["written", "refused"]));
}, 60_000);

test("a file lasts until the page is loaded again, and its name longer", () => {
  const weights = { name: "w.pt", file: new File([""], "w.pt") };
  const tab = new Drafts();
  tab.set("submit", { changes: { weights }, base: {} });
  expect(tab.get("submit").changes).toEqual({ weights });
  expect(new Drafts().get("submit").changes).toEqual({ weights: { name: "w.pt" } });
});

test("the next person gets the theme, and no history", () => {
  handTo("ana");
  write("localStorage", "theme", "dark");
  write("localStorage", "cypher-history", ["RETURN 1"]);
  handTo("ana");
  expect(read("localStorage", "cypher-history")).toEqual(["RETURN 1"]);
  handTo("bo");
  expect(["theme", "cypher-history"].map((key) => read("localStorage", key))).toEqual([
    "dark",
    undefined,
  ]);
});
