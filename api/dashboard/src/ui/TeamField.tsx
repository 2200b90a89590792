import { useId, type ComponentProps } from "react";
import { api } from "../api/client";
import { lockout } from "../lib/teams";
import { useIdentity } from "../shell/identity";
import { Field } from "./inputs";
import { Notice } from "./states";

export function TeamField(input: ComponentProps<"input"> & { value: string }) {
  const list = useId();
  const { team: own } = useIdentity();
  const overview = api.useQuery("get", "/api/v1/overview", {}, { refetchInterval: false });
  const known = [...new Set([own, ...(overview.data?.teams.map(({ team }) => team) ?? [])])].filter(
    (team) => team != null,
  );
  const team = input.value.trim();
  const alike = known.find((other) => other !== team && other.toLowerCase() === team.toLowerCase());
  return (
    <>
      <Field label="Team" hint={alike && `Case matters: there is a team “${alike}”.`}>
        <input list={list} autoComplete="off" {...input} />
      </Field>
      <datalist id={list}>
        {known.map((name) => (
          <option key={name} value={name} />
        ))}
      </datalist>
    </>
  );
}

/** Holds its form back until a change of team that locks someone out is confirmed. */
export function HandOver({ from, to }: { from: string; to: string }) {
  const warning = lockout(from, to.trim(), useIdentity());
  return (
    warning && (
      <Notice tone="warn">
        {warning}
        <label className="row">
          <input key={warning} type="checkbox" required />
          Hand it over
        </label>
      </Notice>
    )
  );
}
