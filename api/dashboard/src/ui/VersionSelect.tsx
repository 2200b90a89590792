import { useVersions } from "../api/queries";

interface VersionSelectProps {
  label?: string;
  name: string;
  value: string;
  onChange: (version: string) => void;
}

/** Picks among a model's ready versions. `value` may also be `latest` or an alias. */
export function VersionSelect({ label = "Version", name, value, onChange }: VersionSelectProps) {
  const ready = useVersions(name).data?.filter(({ status }) => status === "ready") ?? [];
  return (
    <select
      aria-label={label}
      value={value}
      disabled={!name}
      onChange={(event) => onChange(event.target.value)}
    >
      {!ready.some(({ number }) => String(number) === value) && <option>{value}</option>}
      {ready.map(({ number, aliases }) => (
        <option key={number} value={number}>
          {[`v${number}`, ...aliases].join(" · ")}
        </option>
      ))}
    </select>
  );
}
