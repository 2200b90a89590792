import type { Schema } from "../api/client";
import { moduleName, plural } from "../lib/format";
import { Notice } from "./states";

const KINDS = {
  escape: "A value leaves torch",
  untracked_write: "Code outside torch writes a tensor",
  unseen_call: "A module ran where the trace could not see it",
};

interface BlindSpotsProps {
  spots: Schema<"BlindSpotItem">[];
  onPick?: (module: string) => void;
}

export function BlindSpots({ spots, onPick }: BlindSpotsProps) {
  if (!spots.length) return null;
  return (
    <Notice tone="warn">
      <details open={spots.length <= 3}>
        <summary>{plural(spots.length, "blind spot")}: edges may be missing</summary>
        <ul className="list small">
          {spots.map(({ kind, module, source, detail }, index) => (
            <li key={index}>
              {KINDS[kind]}{" "}
              {detail && (
                <>
                  (<code>{detail}</code>){" "}
                </>
              )}
              in{" "}
              {onPick && module ? (
                <button className="link mono" onClick={() => onPick(module)}>
                  {module}
                </button>
              ) : (
                <code>{moduleName(module)}</code>
              )}
              <div className="mono muted">{source}</div>
            </li>
          ))}
        </ul>
      </details>
    </Notice>
  );
}
