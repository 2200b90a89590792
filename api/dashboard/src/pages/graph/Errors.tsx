import { FINDING_NAMES, placeOf, type Finding } from "../../lib/findings";
import { moduleName } from "../../lib/format";
import { Message, Notice } from "../../ui/states";

interface ErrorsProps {
  errors: Finding[];
  onPick: (place: ReturnType<typeof placeOf>) => void;
}

/** Errors in the side panel, each of which leads to its op. */
export function Errors({ errors, onPick }: ErrorsProps) {
  if (!errors.length) return null;
  return (
    <Notice tone="bad" role="note">
      <ul className="list errors small" aria-label="Errors">
        {errors.map((error) => (
          <li key={error.key}>
            <button className="link strong" onClick={() => onPick(placeOf(error))}>
              {FINDING_NAMES[error.kind]} in {moduleName(error.module)}
            </button>
            {errors.length <= 2 && (
              <div>
                <Message>{error.message}</Message>
              </div>
            )}
          </li>
        ))}
      </ul>
    </Notice>
  );
}
