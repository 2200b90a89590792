import { keepPreviousData } from "@tanstack/react-query";
import { useState } from "react";
import { api } from "../api/client";
import { count } from "../lib/format";
import { parseReference } from "../lib/reference";
import { Combobox } from "./Combobox";
import { VersionSelect } from "./VersionSelect";

interface ReferencePickerProps {
  label: string;
  value: string;
  onChange: (reference: string) => void;
}

/** Picks a model and one of its versions, as `name`, `name:3` or `name@alias`. */
export function ReferencePicker({ label, value, onChange }: ReferencePickerProps) {
  const { name, version } = parseReference(value);
  const [typed, setTyped] = useState<string>();
  const models = api.useQuery(
    "get",
    "/api/v1/models",
    { params: { query: { q: typed || undefined, limit: 30 } } },
    { placeholderData: keepPreviousData },
  );
  const suggestions = models.data?.items
    .filter(
      (model) =>
        model.latest !== null && (!models.isPlaceholderData || model.name.includes(typed ?? "")),
    )
    .sort((a, b) => Number(b.name === typed) - Number(a.name === typed))
    .map((model) => ({ value: model.name, detail: count(model.params) }));
  return (
    <>
      <Combobox
        label={label}
        placeholder={label}
        typed={typed ?? name}
        onType={setTyped}
        onBlur={() => {
          if (typed === "") onChange("");
          setTyped(undefined);
        }}
        suggestions={suggestions}
        onPick={(picked) => {
          setTyped(undefined);
          onChange(picked);
        }}
      />
      {name && (
        <VersionSelect
          label={`${label}: version`}
          name={name}
          value={version}
          onChange={(number) => onChange(`${name}:${number}`)}
        />
      )}
    </>
  );
}
