// What people say about a model or a version, as the text of a form's fields.
import { commaList } from "../../lib/format";

export interface Notes {
  description: string;
  tags: string[];
  archived: boolean;
  owner?: string | null;
  team?: string | null;
}

export type NoteForm = Record<keyof Notes, string>;

/** As a form gives them back untouched: trimmed, and with plain line ends. */
export const formOf = (notes: Notes): NoteForm => ({
  description: notes.description.replace(/\r\n?/g, "\n").trim(),
  tags: notes.tags.join(", "),
  archived: notes.archived ? "on" : "",
  owner: notes.owner ?? "",
  team: notes.team ?? "",
});

/** The request for the touched fields. */
export function changesOf(
  { description, tags, archived, owner, team }: Partial<NoteForm>,
  now: Notes,
) {
  return {
    description,
    tags: tags === undefined ? undefined : tagsOf(tags, now.tags),
    archived: archived === undefined ? undefined : archived !== "",
    owner: owner === "" ? null : owner,
    team: team === "" ? null : team,
  };
}

/** A tag made elsewhere may hold a comma, and stays whole for as long as it is in the field. */
function tagsOf(typed: string, before: string[]) {
  const whole = before.filter((tag) => tag.includes(",") && typed.includes(tag));
  return [...whole, ...commaList(whole.reduce((rest, tag) => rest.replace(tag, ""), typed))];
}
