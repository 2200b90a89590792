import { shape, symbolicShape } from "../lib/format";

interface ShapeProps {
  example: (number | null)[];
  symbolic?: (number | string | null)[] | null;
}

/** A shape at any size, with the example's sizes beside it where they say more. */
export function ShapeText({ example, symbolic }: ShapeProps) {
  const [general, seen] = [symbolicShape(example, symbolic), shape(example)];
  return (
    <code>
      {general}{" "}
      {general.replaceAll("?", "") !== seen && (
        <span className="muted nowrap" title="The example’s sizes">
          {seen}
        </span>
      )}
    </code>
  );
}
