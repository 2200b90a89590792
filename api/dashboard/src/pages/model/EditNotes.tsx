import type { ReactNode } from "react";
import { sendDraft, type Condition } from "../../api/writes";
import { useDraft } from "../../lib/drafts";
import { Action } from "../../ui/Action";
import { Conflicts } from "../../ui/Conflict";
import { Field } from "../../ui/inputs";
import { HandOver, TeamField } from "../../ui/TeamField";
import { changesOf, formOf, type Notes } from "./notes";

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
  notes: Notes & { created_at: string };
  read: () => Promise<{ data?: Notes; response: Response }>;
  write: (body: ReturnType<typeof changesOf>, header: Condition) => Promise<unknown>;
}

export function EditNotes({ title, button, reference, notes, read, write }: EditNotesProps) {
  // A model that is deleted and made again under its name is another subject.
  const form = useDraft(`notes.${reference}.${notes.created_at}`, formOf(notes));
  const save = () =>
    sendDraft(form.draft, {
      read,
      fieldsOf: formOf,
      write: (changes, stored, header) => write(changesOf(changes, stored), header),
    });
  return (
    <Action title={title} button={button} verb="Save" form={form} perform={save}>
      {"team" in notes && (
        <div className="grid">
          <TeamField {...form.text("team")} />
          <Field label="Owner">
            <input {...form.text("owner")} />
          </Field>
        </div>
      )}
      <HandOver from={form.current.team} to={form.values.team} />
      <Field label="Description" hint="Markdown.">
        <textarea rows={7} {...form.text("description")} />
      </Field>
      <Field label="Tags" hint="Separated by commas.">
        <input {...form.text("tags")} />
      </Field>
      <label className="row">
        <input {...form.checkbox("archived")} />
        Archived: kept, but left out of lists and searches
      </label>
      <Conflicts form={form} labels={LABELS} />
    </Action>
  );
}
