import { Plus } from "lucide-react";
import { body, http, type Schema } from "../../api/client";
import { useIdentity } from "../../shell/identity";
import { Action } from "../../ui/Action";
import { Field } from "../../ui/inputs";

type Role = Schema<"Token">["role"];
interface Props {
  onCreated: (token: Schema<"CreatedToken">) => void;
}

const ROLES: Record<Role, string> = {
  reader: "sees and queries everything",
  submitter: "also adds models, and manages the team’s",
  admin: "manages every model and token",
};

function RoleField({ initial }: { initial: Role }) {
  const roles = Object.keys(ROLES) as Role[];
  const allowed = roles.slice(0, roles.indexOf(useIdentity().role) + 1);
  return (
    <Field label="Role">
      <select name="role" defaultValue={initial}>
        {allowed.map((role) => (
          <option key={role} value={role}>
            {role}: {ROLES[role]}
          </option>
        ))}
      </select>
    </Field>
  );
}

const labelled = (title: string) => ({
  title,
  className: "primary",
  verb: "Create",
  button: (
    <>
      <Plus />
      {title}
    </>
  ),
});

export function NewToken({ onCreated }: Props) {
  async function create(field: (name: string) => string) {
    const token = { name: field("name"), role: field("role") as Role, team: field("team") || null };
    onCreated(await body(http.POST("/api/v1/tokens", { body: token })));
  }
  return (
    <Action {...labelled("New token")} perform={create}>
      <Field label="Name" hint="Who uses it, as the history will show.">
        <input name="name" required />
      </Field>
      <RoleField initial="reader" />
      <Field label="Team">
        <input name="team" />
      </Field>
    </Action>
  );
}

export function NewOwnToken({ onCreated }: Props) {
  const { role } = useIdentity();
  async function create(field: (name: string) => string) {
    const days = field("days") ? Number(field("days")) : null;
    const token = { name: field("name"), role: field("role") as Role, days };
    onCreated(await body(http.POST("/api/v1/me/tokens", { body: token })));
  }
  return (
    <Action {...labelled("New personal token")} perform={create}>
      <p>
        It acts as you. Put it in <code>CATALOG_TOKEN</code> for the command line and Python.
      </p>
      <Field label="Name" hint="What it is for, such as “laptop”.">
        <input name="name" required />
      </Field>
      <RoleField initial={role} />
      <Field label="Days" hint="How long it lasts. Leave it empty for the catalog’s default.">
        <input name="days" type="number" min={1} />
      </Field>
    </Action>
  );
}
