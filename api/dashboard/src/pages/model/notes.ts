// What people say about a model or a version, as the text of a form's fields.
import { commaList } from "../../lib/format";

export interface Notes {
  description: string;
  tags: string[];
  archived: boolean;
  owner?: string | null;
  team?: string | null;
}

/** As a form holds them, with plain line ends. */
export const formOf = (notes: Notes) => ({
  description: notes.description.replace(/\r\n?/g, "\n"),
  tags: notes.tags.join(", "),
  archived: notes.archived,
  owner: notes.owner ?? "",
  team: notes.team ?? "",
});

/** The request for the touched fields. */
export function changesOf(
  { description, tags, archived, owner, team }: Partial<ReturnType<typeof formOf>>,
  now: Notes,
) {
  const label = (typed?: string) => (typed === undefined ? undefined : typed.trim() || null);
  return {
    description,
    tags: tags === undefined ? undefined : tagsOf(tags, now.tags),
    archived,
    owner: label(owner),
    team: label(team),
  };
}

/** A tag made elsewhere may hold a comma, and stays whole for as long as it is in the field. */
function tagsOf(typed: string, before: string[]) {
  const whole = before.filter((tag) => tag.includes(",") && typed.includes(tag));
  return [...whole, ...commaList(whole.reduce((rest, tag) => rest.replace(tag, ""), typed))];
}
