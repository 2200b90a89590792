import { Search, SlidersHorizontal } from "lucide-react";
import { useState } from "react";
import { Link } from "react-router";
import { useUrl } from "../../lib/url";
import { Field, SettledInput } from "../../ui/inputs";
import { Card } from "../../ui/layout";
import { Badge } from "../../ui/values";
import { FILTERS } from "./query";

export function Filters() {
  const [params, update] = useUrl();
  const active =
    FILTERS.filter(({ key }) => params.has(key)).length + Number(params.has("archived"));
  const [open, setOpen] = useState(active > 0);
  const bound = (key: string) => ({
    value: params.get(key) ?? "",
    onSettle: (value: string) => update({ [key]: value }, { replace: true }),
  });
  return (
    <>
      <div className="row">
        <div className="search grow">
          <Search />
          <SettledInput
            type="search"
            aria-label="Search by name"
            placeholder="Search by name"
            {...bound("q")}
          />
        </div>
        {active > 0 && (
          <Link className="button" to="/models">
            Clear
          </Link>
        )}
        <button aria-expanded={open} onClick={() => setOpen(!open)}>
          <SlidersHorizontal />
          Structure and filters{active > 0 && <Badge tone="accent">{String(active)}</Badge>}
        </button>
      </div>
      {open && (
        <Card>
          <div className="filters">
            {FILTERS.map(({ key, label, placeholder }) => (
              <Field key={key} label={label}>
                <SettledInput name={key} placeholder={placeholder} {...bound(key)} />
              </Field>
            ))}
            <label className="row">
              <input
                type="checkbox"
                checked={params.has("archived")}
                onChange={(event) => update({ archived: event.target.checked ? "true" : null })}
              />
              Include archived
            </label>
          </div>
        </Card>
      )}
    </>
  );
}
