import { Search } from "lucide-react";
import { useId, useState, type KeyboardEvent } from "react";

export interface Suggestion {
  value: string;
  detail?: string;
}

interface ComboboxProps {
  label: string;
  placeholder: string;
  typed: string;
  onType: (typed: string) => void;
  onFocus?: () => void;
  onBlur?: () => void;
  /** Undefined while they load. */
  suggestions: Suggestion[] | undefined;
  /** The request for them, which may have failed. */
  request: { error: unknown; refetch: () => unknown };
  /** A last line for the list. */
  footer?: string;
  /** Whether Enter may pick text that no suggestion matches. */
  free?: boolean;
  onPick: (value: string) => void;
}

const keepInSight = (option: HTMLElement | null) => option?.scrollIntoView({ block: "nearest" });

/** A search box whose suggestions are picked by mouse or keyboard. */
export function Combobox({
  label,
  placeholder,
  typed,
  onType,
  onFocus,
  onBlur,
  suggestions,
  request,
  footer,
  free,
  onPick,
}: ComboboxProps) {
  const id = useId();
  const [open, setOpen] = useState(false);
  const [active, setActive] = useState(0);

  function pick(value: string) {
    setOpen(false);
    onPick(value);
  }

  function onKeyDown(event: KeyboardEvent) {
    if (event.key === "ArrowDown" || event.key === "ArrowUp") {
      event.preventDefault();
      const length = suggestions?.length || 1;
      if (open) setActive((active + (event.key === "ArrowDown" ? 1 : length - 1)) % length);
      setOpen(true);
    } else if (event.key === "Enter") {
      const value = (open && suggestions?.[active]?.value) || (free && typed.trim());
      if (value) pick(value);
      else setOpen(true);
      if (request.error) request.refetch();
    } else if (event.key === "Escape") {
      setOpen(false);
    }
  }

  return (
    <div className="search">
      <Search />
      <input
        role="combobox"
        aria-label={label}
        aria-expanded={open}
        aria-controls={id}
        aria-activedescendant={open ? `${id}${active}` : undefined}
        autoComplete="off"
        spellCheck={false}
        placeholder={placeholder}
        value={typed}
        onChange={(event) => {
          onType(event.target.value);
          setActive(0);
          setOpen(true);
        }}
        onClick={() => setOpen(true)}
        onFocus={onFocus}
        onBlur={() => {
          setOpen(false);
          onBlur?.();
        }}
        onKeyDown={onKeyDown}
      />
      {open && (
        <ul
          id={id}
          className="popup"
          role="listbox"
          onMouseDown={(event) => event.preventDefault()}
        >
          {suggestions?.map(({ value, detail }, index) => (
            <li
              key={value}
              id={`${id}${index}`}
              ref={index === active ? keepInSight : null}
              role="option"
              aria-selected={index === active}
              onClick={() => pick(value)}
            >
              <span className="mono clip">{value}</span>
              <span className="muted small end">{detail}</span>
            </li>
          ))}
          {!suggestions && request.error ? (
            <li role="alert" onClick={() => request.refetch()}>
              The list did not load.{" "}
              <button className="link" tabIndex={-1}>
                Try again
              </button>
            </li>
          ) : (
            !suggestions?.length && (
              <li className="muted">{suggestions ? "Nothing matches" : "Loading…"}</li>
            )
          )}
          {footer && <li className="muted small">{footer}</li>}
        </ul>
      )}
    </div>
  );
}
