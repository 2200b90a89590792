import { Pencil, Trash2 } from "lucide-react";
import { useNavigate } from "react-router";
import { http, type Schema } from "../../api/client";
import { plural } from "../../lib/format";
import { Action } from "../../ui/Action";
import { Field } from "../../ui/inputs";
import { NoteFields, readNotes } from "./NoteFields";

export function ModelActions({ model }: { model: Schema<"Model"> }) {
  const navigate = useNavigate();
  const params = { path: { name: model.name } };
  return (
    <>
      <Action
        title={`Edit ${model.name}`}
        button={
          <>
            <Pencil />
            Edit
          </>
        }
        verb="Save"
        perform={(field) =>
          http.PATCH("/api/v1/models/{name}", {
            params,
            body: {
              ...readNotes(field, model),
              owner: field("owner") || null,
              team: field("team") || null,
            },
          })
        }
      >
        <div className="grid">
          <Field label="Team">
            <input name="team" defaultValue={model.team ?? ""} />
          </Field>
          <Field label="Owner">
            <input name="owner" defaultValue={model.owner ?? ""} />
          </Field>
        </div>
        <NoteFields of={model} />
      </Action>
      <Action
        title={`Delete ${model.name}`}
        button={<Trash2 />}
        verb="Delete"
        danger
        refetch={false}
        perform={async (field) => {
          if (field("name") !== model.name) throw new Error(`Type ${model.name} to delete it.`);
          await http.DELETE("/api/v1/models/{name}", { params });
          await navigate("/models");
        }}
      >
        <p>
          This removes the model and its {plural(model.versions, "version")} for good. To keep it
          but hide it, archive it instead.
        </p>
        <Field label="Type its name to confirm">
          <input name="name" autoComplete="off" required />
        </Field>
      </Action>
    </>
  );
}
