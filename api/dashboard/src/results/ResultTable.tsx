import { useState } from "react";
import { shorten, text } from "../lib/format";
import { numberOf, toJson } from "../lib/json";
import { More } from "../ui/More";
import { cellText, numberText, numericColumns, type Result } from "./values";

const ROWS_AT_ONCE = 200;
const CELL_LENGTH = 400;

function Cell({ value }: { value: unknown }) {
  if (value === null) return <span className="muted">null</span>;
  if (numberOf(value) !== undefined) return numberText(value);
  const short = shorten(cellText(value), CELL_LENGTH);
  if (short === text(value) || (Array.isArray(value) && short === cellText(value))) return short;
  return (
    <details className="cell">
      <summary>{short}</summary>
      <pre>{typeof value === "string" ? value : toJson(value, 2)}</pre>
    </details>
  );
}

export function ResultTable({ result }: { result: Result }) {
  const [shown, setShown] = useState(ROWS_AT_ONCE);
  const numeric = numericColumns(result);
  const align = (column: number) => (numeric.includes(column) ? "number" : "break");
  return (
    <div className="result-table" tabIndex={0}>
      <table className="dense" aria-label="Result">
        <thead>
          <tr>
            {result.columns.map((name, column) => (
              <th key={column} className={align(column)}>
                {name}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {result.rows.slice(0, shown).map((row, index) => (
            <tr key={index}>
              {row.map((value, column) => (
                <td key={column} className={align(column)}>
                  <Cell value={value} />
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      <More
        of={{
          hasNextPage: shown < result.rows.length,
          isFetchingNextPage: false,
          fetchNextPage: () => setShown(shown + ROWS_AT_ONCE),
        }}
      />
    </div>
  );
}
