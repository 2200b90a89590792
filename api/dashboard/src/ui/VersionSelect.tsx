import { isNumber, useVersion, useVersions } from "../api/queries";
import { Badge } from "./values";

interface VersionSelectProps {
  label?: string;
  name: string;
  value: string;
  onChange: (version: string) => void;
}

/** Picks among a model's ready versions. `value` may also be `latest` or an alias. */
export function VersionSelect({ label = "Version", name, value, onChange }: VersionSelectProps) {
  const versions = useVersions(name);
  const ready = versions.data?.filter(({ status }) => status === "ready") ?? [];
  const meant = useVersion({ name, version: value }).data;
  return (
    <>
      <select aria-label={label} value={value} onChange={(event) => onChange(event.target.value)}>
        {!ready.some(({ number }) => String(number) === value) && (
          <option value={value}>
            {isNumber(value) ? `v${value}` : meant ? `${value} → v${meant.number}` : value}
          </option>
        )}
        {ready.map(({ number, aliases, archived }) => (
          <option key={number} value={number}>
            {[`v${number}`, ...aliases, ...(archived ? ["archived"] : [])].join(" · ")}
          </option>
        ))}
        {!versions.data && (
          <option disabled>{versions.error ? "The others did not load" : "Loading…"}</option>
        )}
      </select>
      {meant?.archived && <Badge tone="warn">{`v${meant.number} is archived`}</Badge>}
    </>
  );
}
