import { Check, ChevronDown, Copy } from "lucide-react";
import {
  cloneElement,
  useEffect,
  useEffectEvent,
  useId,
  useState,
  type ComponentProps,
  type ReactElement,
  type ReactNode,
} from "react";

interface FieldProps {
  label: string;
  hint?: ReactNode;
  children: ReactElement<ComponentProps<"input">>;
}

export function Field({ label, hint, children }: FieldProps) {
  const id = useId();
  return (
    <div className="field">
      <label htmlFor={id}>{label}</label>
      {cloneElement(children, { id, "aria-describedby": hint ? `${id}hint` : undefined })}
      {hint && (
        <span id={`${id}hint`} className="muted small">
          {hint}
        </span>
      )}
    </div>
  );
}

/** Reads a form's text fields by name, trimmed. */
export function fieldsOf(form: HTMLFormElement) {
  const data = new FormData(form);
  return (name: string) => String(data.get(name) ?? "").trim();
}

interface SegmentedProps<T extends string> {
  label: string;
  options: Record<T, string>;
  value: T;
  onChange: (value: T) => void;
}

export function Segmented<T extends string>({
  label,
  options,
  value,
  onChange,
}: SegmentedProps<T>) {
  return (
    <div className="segmented" role="group" aria-label={label}>
      {(Object.keys(options) as T[]).map((option) => (
        <button
          key={option}
          type="button"
          aria-pressed={option === value}
          onClick={() => onChange(option)}
        >
          {options[option]}
        </button>
      ))}
    </div>
  );
}

interface SettledProps extends ComponentProps<"input"> {
  value: string;
  onSettle: (value: string) => void;
}

/** An input that reports its text once typing pauses. */
export function SettledInput({ value, onSettle, ...rest }: SettledProps) {
  const [draft, setDraft] = useState<string | null>(null);
  if (draft === value) setDraft(null);
  const settle = useEffectEvent(onSettle);
  useEffect(() => {
    if (draft === null) return;
    const timer = setTimeout(() => settle(draft), 300);
    return () => clearTimeout(timer);
  }, [draft]);
  return (
    <input
      spellCheck={false}
      {...rest}
      value={draft ?? value}
      onChange={(event) => setDraft(event.target.value)}
    />
  );
}

export function Menu({ label, children }: { label: ReactNode; children: ReactNode }) {
  return (
    <details
      className="menu"
      onBlur={({ currentTarget, relatedTarget }) => {
        if (!currentTarget.contains(relatedTarget)) currentTarget.open = false;
      }}
      onKeyDown={({ currentTarget, key }) => {
        if (key === "Escape") currentTarget.open = false;
      }}
    >
      <summary className="button">
        {label}
        <ChevronDown />
      </summary>
      <div
        className="popup"
        tabIndex={-1}
        onClick={({ currentTarget }) => currentTarget.parentElement?.removeAttribute("open")}
      >
        {children}
      </div>
    </details>
  );
}

export function CopyButton({ label, text }: { label: string; text: string }) {
  const [copied, setCopied] = useState(false);
  async function copy() {
    try {
      await navigator.clipboard.writeText(text);
      setCopied(true);
      setTimeout(() => setCopied(false), 1500);
    } catch {
      // Browsers keep the clipboard from pages served over plain HTTP.
      prompt("Copy this:", text);
    }
  }
  return (
    <button type="button" className="quiet" title={label} aria-label={label} onClick={copy}>
      {copied ? <Check /> : <Copy />}
    </button>
  );
}
