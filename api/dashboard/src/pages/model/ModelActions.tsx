import { Pencil, Trash2 } from "lucide-react";
import { useNavigate } from "react-router";
import { http, type Schema } from "../../api/client";
import { ifUnchanged } from "../../api/writes";
import { plural } from "../../lib/format";
import { Action } from "../../ui/Action";
import { Field } from "../../ui/inputs";
import { EditNotes } from "./EditNotes";

export function ModelActions({ model }: { model: Schema<"Model"> }) {
  const navigate = useNavigate();
  const params = { path: { name: model.name } };
  return (
    <>
      <EditNotes
        title={`Edit ${model.name}`}
        button={
          <>
            <Pencil />
            Edit
          </>
        }
        reference={model.name}
        notes={model}
        read={() => http.GET("/api/v1/models/{name}", { params })}
        write={(body, header) =>
          http.PATCH("/api/v1/models/{name}", { params: { ...params, header }, body })
        }
      />
      <Action
        title={`Delete ${model.name}`}
        button={<Trash2 />}
        verb="Delete"
        danger
        refetch={false}
        perform={async (field) => {
          if (field("name") !== model.name) throw new Error(`Type ${model.name} to delete it.`);
          const header = await ifUnchanged(
            http.GET("/api/v1/models/{name}", { params }),
            ({ versions }) => versions === model.versions,
            "Its versions have just changed. Check them, and delete again.",
          );
          await http.DELETE("/api/v1/models/{name}", { params: { ...params, header } });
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
