import { useId, useState } from "react";
import { api } from "../api/client";
import { useCan, useIdentity } from "../shell/identity";
import { Field } from "./inputs";
import { Notice } from "./states";

interface TeamFieldProps {
  /** The team that the model has now. */
  current?: string;
  defaultValue?: string;
}

/** The field `team`. Giving a model to another team locks a submitter out, so it asks first. */
export function TeamField({ current = "", defaultValue = current }: TeamFieldProps) {
  const list = useId();
  const [typed, setTyped] = useState(defaultValue);
  const { team: own } = useIdentity();
  const { administer } = useCan();
  const overview = api.useQuery("get", "/api/v1/overview", {}, { refetchInterval: false });
  const known = [...new Set([own, ...(overview.data?.teams.map(({ team }) => team) ?? [])])].filter(
    (team) => team !== null,
  );
  const team = typed.trim();
  const alike = known.find((other) => other !== team && other.toLowerCase() === team.toLowerCase());
  const givesAway = !administer && team !== "" && team !== own && team !== current;
  return (
    <div className="stack tight">
      <Field label="Team" hint={alike && `Case matters: there is a team “${alike}”.`}>
        <input
          name="team"
          list={list}
          autoComplete="off"
          defaultValue={defaultValue}
          onChange={(event) => setTyped(event.target.value)}
        />
      </Field>
      <datalist id={list}>
        {known.map((name) => (
          <option key={name} value={name} />
        ))}
      </datalist>
      {givesAway && (
        <Notice tone="warn">
          You are not in “{team}”, so you will no longer be able to change this model.
          <label className="row">
            <input key={team} type="checkbox" required />
            Hand it over
          </label>
        </Notice>
      )}
    </div>
  );
}
