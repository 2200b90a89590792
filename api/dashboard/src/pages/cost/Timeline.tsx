import { Area, AreaChart, CartesianGrid, ReferenceLine, Tooltip, XAxis, YAxis } from "recharts";
import type { Schema } from "../../api/client";
import { AXIS, GRID, Tip } from "../../charts/parts";
import { binaryBytes, moduleName } from "../../lib/format";
import { memoryTicks } from "../../lib/memory";
import type { PARTS } from "./parts";

type Point = Schema<"MemoryPoint">;

interface TimelineProps {
  points: Point[];
  parts: (typeof PARTS)[number][];
  limit?: number;
  bytes: (amount: number) => string;
}

// The optimizer's update is one point, and is drawn this wide a share of the step.
const UPDATE_WIDTH = 0.06;

/** Memory over a step, in the order of its allocations. */
export function Timeline({ points, parts, limit, bytes }: TimelineProps) {
  const last = points.at(-1);
  const end = points.length * (last?.phase === "optimizer" ? 1 + UPDATE_WIDTH : 1);
  const rows = [...points.map((point, at) => ({ ...point, at })), { ...last, at: end }];
  const starts = points.flatMap(({ phase }, at) => (phase === points[at - 1]?.phase ? [] : [at]));
  const middles = starts.map((start, index) => (start + (starts[index + 1] ?? end)) / 2);
  const ticks = memoryTicks(Math.max(...points.map((point) => point.bytes)), bytes === binaryBytes);
  return (
    <AreaChart
      responsive
      width="100%"
      height={280}
      data={rows}
      margin={{ top: 8, right: 24 }}
      title="Memory over a step"
    >
      <CartesianGrid {...GRID} vertical={false} />
      <XAxis
        {...AXIS}
        type="number"
        dataKey="at"
        domain={[0, end]}
        ticks={middles}
        interval={0}
        tickFormatter={(at: number) => (points[Math.floor(at)] ?? last)?.phase ?? ""}
      />
      <YAxis
        {...AXIS}
        width={62}
        ticks={ticks}
        domain={[0, ticks.at(-1) ?? 0]}
        tickFormatter={(amount: number) => bytes(amount)}
      />
      <Tooltip
        isAnimationActive={false}
        content={({ payload }) => {
          const point = payload[0]?.payload as Point | undefined;
          return (
            point && (
              <Tip
                title={`${bytes(point.bytes)}: ${point.kernel} in ${moduleName(point.module)}`}
                lines={parts.map(({ key, name }) => `${name}: ${bytes(point.parts[key])}`)}
              />
            )
          );
        }}
      />
      {parts.map(({ key, colour }) => (
        <Area
          key={key}
          type="stepAfter"
          stackId="memory"
          dataKey={`parts.${key}`}
          stroke="none"
          fill={colour}
          fillOpacity={0.85}
          activeDot={false}
          isAnimationActive={false}
        />
      ))}
      {starts.slice(1).map((at) => (
        <ReferenceLine key={at} x={at} stroke="var(--line-strong)" />
      ))}
      {limit && <ReferenceLine y={limit} stroke="var(--bad)" strokeDasharray="5 4" />}
    </AreaChart>
  );
}
