import { Save } from "lucide-react";
import { http } from "../../api/client";
import { useSavedQueries } from "../../api/saved";
import { useUrl } from "../../lib/url";
import type { Display } from "../../results/ResultView";
import { Action } from "../../ui/Action";
import { Field } from "../../ui/inputs";
import { requestOf, type Draft } from "./draft";

export function SaveQuery({ draft, display }: { draft: Draft; display: Display }) {
  const [params, update] = useUrl();
  const all = useSavedQueries().data;
  const opened = all?.find(({ name }) => name === params.get("saved"));

  async function save(field: (name: string) => string) {
    const name = field("name");
    if (name !== opened?.name && all?.some((other) => other.name === name)) {
      throw new Error(
        `A query called "${name}" exists. Pick another name, or open that one to change it.`,
      );
    }
    const notes = {
      description: field("description"),
      display: field("display") as Display,
      pinned: field("pinned") !== "",
    };
    await http.PUT("/api/v1/queries/{name}", {
      params: { path: { name } },
      body: { ...requestOf(draft), ...notes },
    });
    update({ ...draft, saved: name, display: notes.display });
  }

  return (
    <Action
      title="Save the query"
      className="button"
      button={
        <>
          <Save />
          Save
        </>
      }
      verb="Save"
      perform={save}
    >
      <Field label="Name">
        <input name="name" defaultValue={opened?.name} required />
      </Field>
      <Field label="Description">
        <input name="description" defaultValue={opened?.description} />
      </Field>
      <Field label="Show as">
        <select key={display} name="display" defaultValue={display}>
          <option>table</option>
          <option>graph</option>
          <option>chart</option>
        </select>
      </Field>
      <label className="row">
        <input type="checkbox" name="pinned" defaultChecked={opened?.pinned} />
        Pin to the overview, for everyone
      </label>
    </Action>
  );
}
