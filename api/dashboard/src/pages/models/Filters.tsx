import { Search, SlidersHorizontal } from "lucide-react";
import { useState } from "react";
import { Link } from "react-router";
import { INVARIANTS } from "../../lib/findings";
import { useUrl } from "../../lib/url";
import { Field, SettledInput } from "../../ui/inputs";
import { Card } from "../../ui/layout";
import { Badge } from "../../ui/values";
import { fieldText, FILTERS, INVARIANT_FILTERS, isOn, SWITCHES } from "./query";

export function Filters() {
  const [params, update] = useUrl();
  const active =
    FILTERS.filter(({ key }) => params.has(key)).length +
    Object.keys(INVARIANT_FILTERS).filter((key) => params.has(key)).length +
    Object.keys(SWITCHES).filter((key) => isOn(params, key)).length;
  // On a phone they would push the results out of sight.
  const [open, setOpen] = useState(active > 0 && matchMedia("(width >= 700px)").matches);
  const bound = (key: string) => ({
    value: fieldText(params, key),
    onSettle: (value: string) => update({ [key]: value }, { replace: true }),
  });
  return (
    <>
      <div className="row wrap">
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
            {Object.entries(INVARIANT_FILTERS).map(([key, label]) => (
              <Field key={key} label={label}>
                <select
                  value={params.get(key) ?? ""}
                  onChange={({ target }) => update({ [key]: target.value })}
                >
                  <option value="">Any</option>
                  {Object.entries(INVARIANTS).map(([value, { name }]) => (
                    <option key={value} value={value}>
                      {name}
                    </option>
                  ))}
                </select>
              </Field>
            ))}
            <div className="row wrap switches">
              {Object.entries(SWITCHES).map(([key, label]) => (
                <label key={key} className="row">
                  <input
                    type="checkbox"
                    checked={isOn(params, key)}
                    onChange={(event) => update({ [key]: event.target.checked ? "true" : null })}
                  />
                  {label}
                </label>
              ))}
            </div>
          </div>
        </Card>
      )}
    </>
  );
}
