import { NONE } from "../lib/format";

export type Tone = "accent" | "good" | "warn" | "bad";

export function Badge({ tone, children }: { tone?: Tone; children: string }) {
  return (
    <span className={`badge ${tone ?? ""}`}>
      <span className="clip">{children}</span>
    </span>
  );
}

const STATUS_TONES: Record<string, Tone> = {
  ready: "good",
  running: "accent",
  queued: "warn",
  stalled: "warn",
  failed: "bad",
};

export function Status({ of }: { of: string }) {
  return <Badge tone={STATUS_TONES[of]}>{of}</Badge>;
}

const relative = new Intl.RelativeTimeFormat("en", { style: "narrow" });
const SECONDS_IN = [
  ["day", 86_400],
  ["hour", 3600],
  ["minute", 60],
] as const;

function ago(date: Date) {
  const seconds = (Date.now() - date.getTime()) / 1000;
  if (seconds > 30 * 86_400) return date.toLocaleDateString(undefined, { dateStyle: "medium" });
  const step = SECONDS_IN.find(([, length]) => seconds >= length);
  return step ? relative.format(-Math.floor(seconds / step[1]), step[0]) : "just now";
}

export function Time({ at }: { at: string | null | undefined }) {
  if (!at) return <span className="muted">{NONE}</span>;
  const date = new Date(at);
  return (
    <time className="muted nowrap" dateTime={at} title={date.toLocaleString()}>
      {ago(date)}
    </time>
  );
}

interface MeterProps {
  value: number;
  total: number;
  format: (value: number) => string;
  colour: string;
}

/** A number beside its share of a total. */
export function Meter({ value, total, format, colour }: MeterProps) {
  const percent = total ? (100 * value) / total : 0;
  return (
    <div className="meter" title={`${percent.toFixed(1)}%`}>
      <span className={value ? "number" : "number muted"}>{value ? format(value) : NONE}</span>
      <div>
        <i style={{ width: `${percent}%`, minWidth: value ? 2 : 0, background: colour }} />
      </div>
    </div>
  );
}
