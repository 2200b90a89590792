import { Bars } from "../charts/Bars";
import { Dots } from "../charts/Dots";
import { count, plural, whole } from "../lib/format";
import { numberOf } from "../lib/json";
import { Empty } from "../ui/states";
import { cellText, dotsOf, isNotFinite, numericColumns, type Result } from "./values";

const MAX_BARS = 40;
const MAX_DOTS = 2000;

/** Bars if a column can name the rows; else each other column against the first. */
export default function ResultChart({ result }: { result: Result }) {
  const { columns, rows } = result;
  const numeric = numericColumns(result);
  const names = [...columns.keys()].filter((column) => !numeric.includes(column));
  if (!numeric.length)
    return (
      <Empty title="Nothing to chart">Return a column of labels and one or more of numbers.</Empty>
    );

  const scatter = !names.length && numeric.length > 1;
  const shown = rows.slice(0, scatter ? MAX_DOTS : MAX_BARS);
  const gaps = shown.flatMap((row) => numeric.filter((column) => isNotFinite(row[column]))).length;
  return (
    <div className="result-chart">
      {scatter ? (
        <Dots
          x={{ name: columns[0] ?? "", format: count }}
          y={{ name: columns.length === 2 ? (columns[1] ?? "") : "", format: count }}
          order={columns.slice(1)}
          dots={dotsOf(columns, shown)}
        />
      ) : (
        <Bars
          series={numeric.map((column) => columns[column] ?? "")}
          rows={shown.map((row, index) => ({
            label: names.map((column) => cellText(row[column])).join(" · ") || `Row ${index + 1}`,
            values: numeric.map((column) => numberOf(row[column]) ?? null),
          }))}
        />
      )}
      {gaps > 0 && (
        <p className="muted small">Left out as NaN or infinite: {plural(gaps, "value")}.</p>
      )}
      {shown.length < rows.length && (
        <p className="muted small">
          The first {whole(shown.length)} of {whole(rows.length)} rows are charted.
        </p>
      )}
    </div>
  );
}
