import { AtSign, X } from "lucide-react";
import { useState } from "react";
import { http, type Schema } from "../../api/client";
import { ifUnchanged } from "../../api/writes";
import { Action } from "../../ui/Action";
import { Field } from "../../ui/inputs";

const ROUTE = "/api/v1/models/{name}/aliases/{alias}";

const ifStillAt = (path: { name: string; alias: string }, shown: number) =>
  ifUnchanged(
    http.GET(ROUTE, { params: { path } }),
    ({ version }) => version === shown,
    `Someone has just moved @${path.alias} from v${shown}, so nothing was changed.`,
  );

export function SetAlias({ model, to }: { model: Schema<"Model">; to: number }) {
  const [alias, setAlias] = useState("");
  const from = new Map(Object.entries(model.aliases)).get(alias);
  async function point() {
    const path = { name: model.name, alias };
    const header = from === undefined ? { "If-None-Match": "*" } : await ifStillAt(path, from);
    await http.PUT(ROUTE, { params: { path, header }, body: { version: to } });
  }
  return (
    <Action
      title={`Point an alias at v${to}`}
      button={<AtSign />}
      verb={from === undefined ? "Set alias" : "Move alias"}
      onOpen={() => setAlias("")}
      perform={point}
    >
      <Field label="Alias" hint={from !== undefined && `@${alias} points at v${from} now.`}>
        <input
          name="alias"
          placeholder="production"
          pattern="[A-Za-z][\w.\-]*"
          title="A letter, then letters, digits, '.', '_' or '-'"
          onChange={(event) => setAlias(event.target.value)}
          required
        />
      </Field>
    </Action>
  );
}

interface RemoveAliasProps {
  model: Schema<"Model">;
  alias: string;
  from: number;
}

export function RemoveAlias({ model: { name }, alias, from }: RemoveAliasProps) {
  const path = { name, alias };
  return (
    <Action
      title={`Remove @${alias}`}
      button={<X />}
      verb="Remove"
      danger
      perform={async () =>
        http.DELETE(ROUTE, { params: { path, header: await ifStillAt(path, from) } })
      }
    >
      <p>
        Whatever asks for{" "}
        <code>
          {name}@{alias}
        </code>{" "}
        will fail until the alias is set again.
      </p>
    </Action>
  );
}
