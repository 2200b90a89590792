import { commaList } from "../../lib/format";
import { Field } from "../../ui/inputs";

interface Notes {
  description: string;
  tags: string[];
  archived: boolean;
}

/** The fields that models and versions both have. */
export function NoteFields({ of }: { of: Notes }) {
  return (
    <>
      <Field label="Description" hint="Markdown.">
        <textarea name="description" rows={7} defaultValue={of.description} />
      </Field>
      <Field label="Tags" hint="Separated by commas.">
        <input name="tags" defaultValue={of.tags.join(", ")} />
      </Field>
      <label className="row">
        <input type="checkbox" name="archived" defaultChecked={of.archived} />
        Archived: kept, but left out of lists and searches
      </label>
    </>
  );
}

export function readNotes(field: (name: string) => string, before: Notes): Notes {
  // A tag made elsewhere may hold a comma, which an untouched field must not split.
  const tags = field("tags") === before.tags.join(", ") ? before.tags : commaList(field("tags"));
  return { description: field("description"), tags, archived: field("archived") !== "" };
}
