import { Link } from "react-router";
import { count, NONE } from "../lib/format";
import { Breakable } from "../ui/Breakable";
import { Key } from "./parts";
import { markerOf } from "./series";

export interface BarRow {
  label: string;
  values: (number | null)[];
  /** The page that lists what the row counts. */
  to?: string;
}

interface BarsProps {
  /** What each of a row's values counts. */
  series: string[];
  rows: BarRow[];
}

/** Plain HTML, in which a long label wraps and is never cut. */
export function Bars({ series, rows }: BarsProps) {
  const all = rows.flatMap(({ values }) => values.map((value) => value ?? 0));
  const [least, most] = [Math.min(0, ...all), Math.max(0, ...all)];
  const share = (value: number) => `${(100 * value) / (most - least || 1)}%`;
  return (
    <figure>
      <Key of={series.map((name, place) => ({ name, ...markerOf(place) }))} />
      <div className="bar-chart">
        {rows.map(({ label, values, to }, row) => (
          <div key={row}>
            <span className="break">
              {to ? <Link to={to}>{label}</Link> : <Breakable>{label}</Breakable>}
            </span>
            <div>
              {values.map((value, place) => (
                <div key={place} className="bar" title={`${series[place]}: ${value ?? NONE}`}>
                  <i
                    style={{
                      marginLeft: share(Math.min(0, value ?? 0) - least),
                      width: share(Math.abs(value ?? 0)),
                      background: markerOf(place).colour,
                    }}
                  />
                  <span>{count(value)}</span>
                </div>
              ))}
            </div>
          </div>
        ))}
      </div>
    </figure>
  );
}
