import { Symbols } from "recharts";
import "./charts.css";
import type { markerOf } from "./series";

export const AXIS = {
  tick: { fill: "var(--muted)", fontSize: 11.5 },
  tickLine: false,
  axisLine: false,
} as const;
export const GRID = { stroke: "var(--line)" } as const;

export function Tip({ title, lines }: { title: string; lines: string[] }) {
  return (
    <div className="chart-tip">
      <div className="strong">{title}</div>
      {lines.map((line, index) => (
        <div key={index} className="muted">
          {line}
        </div>
      ))}
    </div>
  );
}

/** A legend that wraps, above the chart. One series needs none. */
export function Key({ of }: { of: ({ name: string } & ReturnType<typeof markerOf>)[] }) {
  if (of.length < 2) return null;
  return (
    <ul className="chart-key" aria-label="Legend">
      {of.map(({ name, colour, shape }, place) => (
        <li key={place} className="break">
          <svg width={9} height={9} aria-hidden>
            <Symbols cx={4.5} cy={4.5} size={56} type={shape} fill={colour} />
          </svg>
          {name}
        </li>
      ))}
    </ul>
  );
}
