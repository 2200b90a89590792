import { Bar, BarChart, LabelList, Legend, Tooltip, XAxis, YAxis } from "recharts";
import { count, NONE, shorten } from "../lib/format";
import { SERIES } from "./colours";
import { AXIS, Tip } from "./parts";

export interface BarRow {
  label: string;
  values: (number | null)[];
}

interface BarsProps {
  /** What each of a row's values counts. */
  series: string[];
  rows: BarRow[];
  onPick?: (index: number) => void;
}

const LABEL_LENGTH = 26;
// Room for the figure at the end of a bar.
const VALUE_WIDTH = 52;

export function Bars({ series, rows, onPick }: BarsProps) {
  const longest = Math.min(LABEL_LENGTH, Math.max(...rows.map(({ label }) => label.length)));
  const height = rows.length * (12 + 13 * series.length) + (series.length > 1 ? 40 : 8);
  const negative = rows.some(({ values }) => values.some((value) => value !== null && value < 0));
  return (
    <BarChart
      responsive
      width="100%"
      height={height}
      layout="vertical"
      data={rows}
      margin={{ right: VALUE_WIDTH }}
      barGap={1}
    >
      <XAxis
        type="number"
        hide
        domain={[(least: number) => Math.min(0, least), (most: number) => Math.max(0, most)]}
        padding={{ left: negative ? VALUE_WIDTH : 0 }}
      />
      <YAxis
        type="category"
        dataKey="label"
        {...AXIS}
        interval={0}
        width={16 + 7 * longest}
        tickFormatter={(label: string) => shorten(label, LABEL_LENGTH)}
      />
      <Tooltip
        cursor={{ fill: "var(--sunken)" }}
        isAnimationActive={false}
        content={({ payload }) => {
          const row = payload[0]?.payload as BarRow | undefined;
          return (
            row && (
              <Tip
                title={row.label}
                lines={series.map(
                  (name, index) =>
                    `${name}: ${row.values[index]?.toLocaleString("en", { maximumSignificantDigits: 17 }) ?? NONE}`,
                )}
              />
            )
          );
        }}
      />
      {series.length > 1 && <Legend iconSize={9} />}
      {series.map((name, index) => (
        <Bar
          key={index}
          name={name}
          dataKey={`values[${index}]`}
          fill={SERIES[index % SERIES.length]}
          barSize={12}
          minPointSize={1}
          radius={3}
          isAnimationActive={false}
          cursor={onPick && "pointer"}
          onClick={(_, row) => onPick?.(row)}
        >
          <LabelList
            position="right"
            fill="var(--muted)"
            fontSize={11}
            formatter={(value) => (typeof value === "number" ? count(value) : "")}
          />
        </Bar>
      ))}
    </BarChart>
  );
}
