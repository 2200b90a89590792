import { Save } from "lucide-react";
import { useState } from "react";
import { ApiError, http } from "../../api/client";
import { ifUnchanged } from "../../api/edits";
import { useSavedQueries, type SavedQuery } from "../../api/saved";
import { toJson } from "../../lib/json";
import { useUrl } from "../../lib/url";
import type { Display } from "../../results/ResultView";
import { Action } from "../../ui/Action";
import { Conflict } from "../../ui/Conflict";
import { Field } from "../../ui/inputs";
import { lacksModel, requestOf, type Draft } from "./draft";

const ROUTE = "/api/v1/queries/{name}";

interface SaveQueryProps {
  draft: Draft;
  display: Display;
}

type ReadField = (name: string) => string;

/** Saving always makes a new query. Replacing the one that was opened is a button of its own. */
export function SaveQuery({ draft, display }: SaveQueryProps) {
  const [params, update] = useUrl();
  const opened = useSavedQueries().data?.find(({ name }) => name === params.get("saved"));

  async function put(name: string, field: ReadField, header: object) {
    const notes = {
      description: field("description"),
      display: field("display") as Display,
      pinned: field("pinned") !== "",
    };
    if (notes.pinned && lacksModel(draft))
      throw new Error("This query is about one model. Pick the model before you pin it.");
    await http.PUT(ROUTE, {
      params: { path: { name }, header },
      body: { ...requestOf(draft), ...notes },
    });
    update({ ...draft, saved: name, display: notes.display });
  }

  async function create(field: ReadField) {
    const name = field("name");
    await put(name, field, { "If-None-Match": "*" }).catch((error: unknown) => {
      if (!(error instanceof ApiError && error.status === 412)) throw error;
      throw new Error(`A query called “${name}” exists. Pick another name, or open and update it.`);
    });
  }

  return (
    <>
      {opened?.can_manage && <Update saved={opened} draft={draft} display={display} put={put} />}
      <Action
        title="Save the query"
        className="button"
        button={
          <>
            <Save />
            {opened ? "Save as new" : "Save"}
          </>
        }
        verb="Save"
        draft="new query"
        perform={create}
      >
        <Field label="Name">
          <input name="name" required />
        </Field>
        <Notes display={display} />
      </Action>
    </>
  );
}

interface UpdateProps extends SaveQueryProps {
  saved: SavedQuery;
  put: (name: string, field: ReadField, header: object) => Promise<void>;
}

/** It shows the text that it will replace, and replaces no other. */
function Update({ saved, draft, display, put }: UpdateProps) {
  const [shown, setShown] = useState(saved);
  const { name } = saved;
  async function replace(field: ReadField) {
    const reading = http.GET(ROUTE, { params: { path: { name } } });
    setShown((await reading).data ?? shown);
    const header = await ifUnchanged(
      reading,
      (current) => current.updated_at === shown.updated_at,
      "Someone has just changed this query, so nothing was saved. Their text is above.",
    );
    await put(name, field, header);
  }
  return (
    <Action
      title={`Update ${name}`}
      className="button"
      button="Update"
      verb="Replace with mine"
      onOpen={() => setShown(saved)}
      perform={replace}
    >
      <Conflict
        label="Query"
        saved={asText(shown.query, toJson(shown.parameters), shown.model)}
        yours={asText(draft.query, draft.parameters, draft.model)}
      />
      <p className="muted small">Last saved by {shown.updated_by}.</p>
      <Notes display={display} saved={shown} />
    </Action>
  );
}

const asText = (query: string, parameters: string, model: string | null) =>
  [query, parameters !== "{}" && parameters, model && `Model: ${model}`]
    .filter(Boolean)
    .join("\n\n");

function Notes({ display, saved }: { display: Display; saved?: SavedQuery }) {
  return (
    <>
      <Field label="Description">
        <input name="description" defaultValue={saved?.description} />
      </Field>
      <Field label="Show as">
        <select name="display" defaultValue={display}>
          <option>table</option>
          <option>graph</option>
          <option>chart</option>
        </select>
      </Field>
      <label className="row">
        <input type="checkbox" name="pinned" defaultChecked={saved?.pinned} />
        Pin to the overview, for everyone
      </label>
    </>
  );
}
