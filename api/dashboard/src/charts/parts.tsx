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
