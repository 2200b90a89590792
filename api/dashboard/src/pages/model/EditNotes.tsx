import { useState, type ReactNode } from "react";
import { EditConflict, saveEdit, type Edit } from "../../api/edits";
import { readDraft, writeDraft } from "../../lib/drafts";
import { Action } from "../../ui/Action";
import { Conflict } from "../../ui/Conflict";
import { Field } from "../../ui/inputs";
import { TeamField } from "../../ui/TeamField";
import { changesOf, formOf, type NoteForm, type Notes } from "./notes";

const LABELS = {
  description: "Description",
  tags: "Tags",
  archived: "Archived",
  owner: "Owner",
  team: "Team",
};

interface EditNotesProps {
  title: string;
  button: ReactNode;
  /** `name` for a model, and `name:3` for a version, which has no team or owner. */
  reference: string;
  notes: Notes;
  read: Edit<Notes>["read"];
  write: (
    body: ReturnType<typeof changesOf>,
    header: Parameters<Edit<Notes>["write"]>[1],
  ) => Promise<unknown>;
}

export function EditNotes({ title, button, reference, notes, read, write }: EditNotesProps) {
  const draft = `notes.${reference}`;
  const [base, setBase] = useState(() => formOf(notes));
  const [clash, setClash] = useState<{ fields: (keyof NoteForm)[]; yours: NoteForm }>();
  function startFrom(next: NoteForm) {
    setBase(next);
    writeDraft(`${draft}.base`, next);
  }

  function onOpen() {
    // A kept draft was typed over older values, and is checked against those.
    const typed = Object.keys(readDraft<object>(draft) ?? {}) as (keyof NoteForm)[];
    startFrom(withFields(formOf(notes), readDraft<NoteForm>(`${draft}.base`) ?? base, typed));
    setClash(undefined);
  }

  async function save(field: (name: string) => string) {
    const edited = Object.fromEntries(Object.keys(base).map((n) => [n, field(n)])) as NoteForm;
    try {
      await saveEdit({
        base,
        edited,
        read: () => read().then(({ data, response }) => ({ data: data && formOf(data), response })),
        write: (changes, header) => write(changesOf(changes, notes), header),
      });
    } catch (error) {
      if (error instanceof EditConflict) {
        const { fields, current } = error as EditConflict<NoteForm>;
        startFrom(withFields(base, current, fields));
        setClash({ fields, yours: edited });
      }
      throw error;
    }
  }

  return (
    <Action
      title={title}
      button={button}
      verb={clash ? "Replace with mine" : "Save"}
      draft={draft}
      onOpen={onOpen}
      perform={save}
    >
      {"team" in notes && (
        <div className="grid">
          <TeamField current={base.team} />
          <Field label="Owner">
            <input name="owner" defaultValue={base.owner} />
          </Field>
        </div>
      )}
      <Field label="Description" hint="Markdown.">
        <textarea name="description" rows={7} defaultValue={base.description} />
      </Field>
      <Field label="Tags" hint="Separated by commas.">
        <input name="tags" defaultValue={base.tags} />
      </Field>
      <label className="row">
        <input type="checkbox" name="archived" defaultChecked={base.archived !== ""} />
        Archived: kept, but left out of lists and searches
      </label>
      {clash?.fields.map((name) => (
        <Conflict key={name} label={LABELS[name]} saved={base[name]} yours={clash.yours[name]} />
      ))}
    </Action>
  );
}

const withFields = (form: NoteForm, from: NoteForm, names: (keyof NoteForm)[]): NoteForm => ({
  ...form,
  ...Object.fromEntries(names.map((name) => [name, from[name]])),
});
