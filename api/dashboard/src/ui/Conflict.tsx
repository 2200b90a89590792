import type { Form } from "../lib/drafts";

const inWords = (value: unknown) =>
  typeof value === "boolean" ? (value ? "Yes" : "No") : String(value) || "(empty)";

interface ConflictsProps<Fields extends object> {
  form: Form<Fields>;
  labels: Record<keyof Fields, string>;
}

/** Both texts of each field that someone else has changed too, until one of them is chosen. */
export function Conflicts<Fields extends object>({ form, labels }: ConflictsProps<Fields>) {
  return form.conflicts.map((name) => {
    const sides = [
      { choice: "theirs", whose: "saved now", value: form.current[name], verb: "Take theirs" },
      { choice: "mine", whose: "yours", value: form.values[name], verb: "Keep mine" },
    ] as const;
    return (
      <div
        key={String(name)}
        className="grid conflict"
        role="group"
        aria-label={`${labels[name]}: both texts`}
      >
        <p className="double">Someone else has changed this too. Choose which to keep.</p>
        {sides.map(({ choice, whose, value, verb }) => (
          <div key={choice} className="stack tight">
            <h3>
              {labels[name]}, {whose}
            </h3>
            <pre className="grow">{inWords(value)}</pre>
            <button type="button" onClick={() => form.settle(name, choice)}>
              {verb}
            </button>
          </div>
        ))}
      </div>
    );
  });
}
