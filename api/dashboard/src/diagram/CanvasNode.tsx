import type { Node, NodeProps } from "@xyflow/react";
import { createContext, use } from "react";
import { Shape } from "./Shape";
import type { Box, NodeLook } from "./types";

export type BoxNode = Node<{ box: Box; look: NodeLook }, "box">;

interface Handlers {
  select: (box: Box) => void;
  toggle: (box: Box) => void;
  reveal: (box: Box) => void;
}

export const NodeHandlers = createContext<Handlers | null>(null);

/** A shape under real buttons, so that the keyboard and screen readers can use it. */
export function CanvasNode({ data: { box, look } }: NodeProps<BoxNode>) {
  const handlers = use(NodeHandlers);
  const description = [box.name, box.subtitle, box.detail, box.warning].filter(Boolean).join("\n");
  return (
    <div
      className={`node ${box.form}`}
      data-name={box.name}
      data-mark={look.mark}
      data-error={box.hasError || undefined}
      onFocus={(event) => event.target.matches(":focus-visible") && handlers?.reveal(box)}
    >
      <svg width={box.width} height={box.height} aria-hidden>
        <Shape box={box} look={look} />
      </svg>
      <button
        className="select"
        title={description}
        aria-label={description}
        aria-pressed={look.mark === "selected"}
        onClick={() => handlers?.select(box)}
        onDoubleClick={() => box.toggle && handlers?.toggle(box)}
      />
      {box.toggle && (
        <button
          className="opener"
          title={box.toggle === "open" ? "Open" : "Close"}
          aria-label={`${box.toggle === "open" ? "Open" : "Close"} ${box.name}`}
          onClick={() => handlers?.toggle(box)}
        />
      )}
    </div>
  );
}
