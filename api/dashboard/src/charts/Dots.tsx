import { CartesianGrid, Scatter, ScatterChart, Tooltip, XAxis, YAxis } from "recharts";
import { AXIS, GRID, Key, Tip } from "./parts";
import { markerOf } from "./series";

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
  /** Every group. Its place here gives it its colour. */
  order: string[];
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

export function Dots({ dots, order, x, y, logarithmic, onPick }: DotsProps) {
  const groups = order
    .map((name, place) => ({
      name,
      ...markerOf(place),
      members: dots.filter(({ group }) => group === name),
    }))
    .filter(({ members }) => members.length);
  const scale = (key: "x" | "y") => logarithmic && decades(dots.map((dot) => dot[key]));
  const label = { fill: "var(--muted)", fontSize: 11.5 };
  return (
    <figure>
      <Key of={groups} />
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
                    `${y.name || dot.group}: ${y.format(dot.y)}`,
                    dot.note ?? "",
                  ]}
                />
              )
            );
          }}
        />
        {groups.map(({ name, colour, shape, members }) => (
          <Scatter
            key={name}
            name={name}
            data={members}
            fill={colour}
            shape={shape}
            fillOpacity={0.85}
            isAnimationActive={false}
            cursor={onPick && "pointer"}
            onClick={(point) => onPick?.(point.payload as Dot)}
          />
        ))}
      </ScatterChart>
    </figure>
  );
}
