import { Group } from "../../ui/layout";

export function GettingAround() {
  return (
    <Group title="Getting around">
      <p className="muted small">
        Select a box to light what feeds it and what it feeds. Its + opens it in place, down to ops.
        Scroll or drag to move, and pinch or Ctrl-scroll to zoom.
      </p>
    </Group>
  );
}
