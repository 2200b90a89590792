import { text } from "../lib/format";
import { Facts } from "./layout";

/** A module's settings or an op's arguments. */
export function Settings({ of }: { of: Record<string, unknown> }) {
  return (
    <Facts
      of={Object.fromEntries(
        Object.entries(of).map(([name, value]) => [name, <code key={name}>{text(value)}</code>]),
      )}
    />
  );
}
