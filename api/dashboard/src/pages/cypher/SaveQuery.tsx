import { Save } from "lucide-react";
import { useEffect } from "react";
import { ApiError, http } from "../../api/client";
import { useSavedQueries, type SavedQuery } from "../../api/saved";
import { sendDraft } from "../../api/writes";
import { drafts, useDraft, type Form } from "../../lib/drafts";
import { read, write } from "../../lib/stored";
import { useUrl } from "../../lib/url";
import type { Display } from "../../results/ResultView";
import { Action } from "../../ui/Action";
import { Conflicts } from "../../ui/Conflict";
import { Field } from "../../ui/inputs";
import { Group } from "../../ui/layout";
import {
  asSaved,
  formOf,
  NO_QUERY,
  sameQuery,
  toSave,
  withEditorText,
  type Query,
  type QueryForm,
} from "./query";

const ROUTE = "/api/v1/queries/{name}";
const LABELS = {
  name: "Name",
  query: "Query",
  parameters: "Parameters",
  model: "Model",
  description: "Description",
  display: "Show as",
  pinned: "Pinned",
};

/** Saving always makes a new query. Changing the one that was opened is a button of its own. */
export function SaveQuery({ typed, display }: { typed: Query; display: Display }) {
  const [params, update] = useUrl();
  const opened = useSavedQueries().data?.find(({ name }) => name === params.get("saved"));
  const form = useDraft<QueryForm>("new query", {
    ...typed,
    name: "",
    description: "",
    display,
    pinned: false,
  });

  async function create() {
    const name = form.values.name.trim();
    const params = { path: { name }, header: { "If-None-Match": "*" } };
    await http.PUT(ROUTE, { params, body: toSave(form.values) }).catch((error: unknown) => {
      if (!(error instanceof ApiError && error.status === 412)) throw error;
      throw new Error(`A query called “${name}” exists. Pick another name, or open and update it.`);
    });
    update({ ...typed, saved: name, display: form.values.display });
  }

  return (
    <>
      {opened?.can_manage && <Update key={opened.name} saved={opened} typed={typed} />}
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
        form={form}
        perform={create}
      >
        <Field label="Name">
          <input {...form.text("name")} required />
        </Field>
        <Notes form={form} />
      </Action>
    </>
  );
}

function Update({ saved, typed }: { saved: SavedQuery; typed: Query }) {
  const [, update] = useUrl();
  const form = useDraft(`query.${saved.name}`, formOf(saved));
  const { subject, current } = form;
  const path = { name: saved.name };

  // The editor's text descends from the last saved text that it was equal to.
  const origin = `${subject}.opened`;
  const isAsSaved = sameQuery(asSaved(typed), asSaved(current));
  useEffect(() => {
    if (isAsSaved) write("sessionStorage", origin, asSaved(typed));
  }, [isAsSaved, origin, typed]);
  function takeEditorText() {
    const opened = read<Query>("sessionStorage", origin) ?? NO_QUERY;
    drafts.set(subject, withEditorText(form.draft, asSaved(typed), opened));
  }

  const save = () =>
    sendDraft(form.draft, {
      read: () => http.GET(ROUTE, { params: { path } }),
      fieldsOf: formOf,
      async write(changes, stored, header) {
        const next = { ...formOf(stored), ...changes };
        await http.PUT(ROUTE, { params: { path, header }, body: toSave(next) });
        update({ ...asSaved(next) });
      },
    });
  const replaced = (["query", "parameters", "model"] as const).filter(
    (name) => form.values[name] !== current[name] && !form.conflicts.includes(name),
  );
  return (
    <Action
      title={`Update ${saved.name}`}
      className="button"
      button="Update"
      verb="Update"
      form={form}
      onOpen={takeEditorText}
      perform={save}
    >
      <p className="muted small">
        Last saved by {saved.updated_by}. Only what you have changed is saved.
      </p>
      {replaced.map((name) => (
        <Group key={name} title={`${LABELS[name]} that yours will replace`}>
          <pre className="scrolls">{current[name] || "(empty)"}</pre>
        </Group>
      ))}
      <Notes form={form} />
      <Conflicts form={form} labels={LABELS} />
    </Action>
  );
}

function Notes({ form }: { form: Form<QueryForm> }) {
  return (
    <>
      <Field label="Description">
        <input {...form.text("description")} />
      </Field>
      <Field label="Show as">
        <select {...form.text("display")}>
          <option>table</option>
          <option>graph</option>
          <option>chart</option>
        </select>
      </Field>
      <label className="row">
        <input {...form.checkbox("pinned")} />
        Pin to the overview, for everyone
      </label>
    </>
  );
}
