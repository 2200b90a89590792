/** What each colour means. */
export function Legend({ of }: { of: Record<string, string> }) {
  return (
    <ul className="legend" aria-label="Legend">
      {Object.entries(of).map(([name, colour]) => (
        <li key={name}>
          <i style={{ background: colour }} />
          {name}
        </li>
      ))}
    </ul>
  );
}
