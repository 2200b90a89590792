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
  function pick(reference: string) {
    setTyped(undefined);
    const model = models.data?.items.find((each) => each.name === reference);
    // A bare name means the latest version, which may be archived.
    const isStale = model?.current && model.current !== model.latest;
    onChange(isStale ? `${reference}:${model.current}` : reference);
  }
  return (
    <>
      <Combobox
        label={label}
        placeholder={label}
        typed={typed ?? name}
        onType={setTyped}
        onBlur={() =>
          typed === undefined || typed === name ? setTyped(undefined) : pick(typed.trim())
        }
        suggestions={suggestions}
        request={models}
        footer={models.data?.next ? "There are more. Type to narrow them." : undefined}
        free
        onPick={pick}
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
