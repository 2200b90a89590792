import { CartesianGrid, Legend, Scatter, ScatterChart, Tooltip, XAxis, YAxis } from "recharts";
import { shorten } from "../lib/format";
import { SERIES } from "./colours";
import { AXIS, GRID, Tip } from "./parts";

export interface Dot {
  label: string;
  group: string;
  x: number;
  y: number;
  /** More to say about it. */
  note?: string;
}
interface Axis {
  name: string;
  format: (value: number) => string;
}

interface DotsProps {
  dots: Dot[];
  x: Axis;
  y: Axis;
  logarithmic?: boolean;
  onPick?: (dot: Dot) => void;
}

/** The powers of ten that enclose some positive values. */
function decades(values: number[]) {
  const first = Math.ceil(Math.log10(Math.min(...values))) - 1;
  const last = Math.floor(Math.log10(Math.max(...values))) + 1;
  const ticks = Array.from({ length: last - first + 1 }, (_, index) => 10 ** (first + index));
  return { scale: "log" as const, domain: [10 ** first, 10 ** last], ticks };
}

/** The largest groups, each with a colour of its own, and then all the rest. */
function grouped(dots: Dot[]) {
  const groups = new Map<string, Dot[]>();
  for (const dot of dots) groups.set(dot.group, [...(groups.get(dot.group) ?? []), dot]);
  const sorted = [...groups].sort((a, b) => b[1].length - a[1].length);
  const rest = sorted.slice(SERIES.length).flatMap(([, members]) => members);
  return rest.length ? [...sorted.slice(0, SERIES.length), ["Others", rest] as const] : sorted;
}

export function Dots({ dots, x, y, logarithmic, onPick }: DotsProps) {
  const groups = grouped(dots);
  const scale = (key: "x" | "y") => logarithmic && decades(dots.map((dot) => dot[key]));
  const label = { fill: "var(--muted)", fontSize: 11.5 };
  return (
    <ScatterChart responsive width="100%" height={320} margin={{ top: 8, right: 20, bottom: 4 }}>
      <CartesianGrid {...GRID} />
      <XAxis
        type="number"
        dataKey="x"
        {...AXIS}
        {...scale("x")}
        height={40}
        tickFormatter={(value: number) => x.format(value)}
        label={{ ...label, value: x.name, position: "insideBottom" }}
      />
      <YAxis
        type="number"
        dataKey="y"
        {...AXIS}
        {...scale("y")}
        tickFormatter={(value: number) => y.format(value)}
        label={{ ...label, value: y.name, angle: -90, position: "insideLeft" }}
      />
      <Tooltip
        cursor={false}
        isAnimationActive={false}
        content={({ payload }) => {
          const dot = payload[0]?.payload as Dot | undefined;
          return (
            dot && (
              <Tip
                title={dot.label}
                lines={[
                  `${x.name}: ${x.format(dot.x)}`,
                  `${y.name}: ${y.format(dot.y)}`,
                  dot.note ?? "",
                ]}
              />
            )
          );
        }}
      />
      {groups.length > 1 && (
        <Legend
          verticalAlign="top"
          align="right"
          height={28}
          iconSize={8}
          itemSorter={null}
          formatter={(name: string) => <span className="muted small">{shorten(name, 20)}</span>}
        />
      )}
      {groups.map(([name, members], index) => (
        <Scatter
          key={index}
          name={name}
          data={members}
          fill={SERIES[index] ?? "var(--grey)"}
          fillOpacity={0.85}
          isAnimationActive={false}
          cursor={onPick && "pointer"}
          onClick={(point) => onPick?.(point.payload as Dot)}
        />
      ))}
    </ScatterChart>
  );
}
