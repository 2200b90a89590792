/** Two texts for one field, side by side. */
export function Conflict({ label, saved, yours }: { label: string; saved: string; yours: string }) {
  return (
    <div className="grid" role="group" aria-label={`${label}: both texts`}>
      {Object.entries({ "saved now": saved, yours }).map(([whose, text]) => (
        <div key={whose} className="stack tight">
          <h3>
            {label}, {whose}
          </h3>
          <pre className="conflict">{text || "(empty)"}</pre>
        </div>
      ))}
    </div>
  );
}
