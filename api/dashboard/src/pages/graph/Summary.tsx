import type { VersionPath } from "../../api/client";
import { useVersion } from "../../api/queries";
import { Group } from "../../ui/layout";
import { Loaded } from "../../ui/states";
import { VersionFacts } from "../../ui/VersionFacts";

/** The side panel while nothing is selected. */
export function Summary({ path }: { path: VersionPath }) {
  const version = useVersion(path);
  return (
    <>
      <h2>This version</h2>
      <Loaded query={version}>{(data) => <VersionFacts version={data} />}</Loaded>
      <Group title="Getting around">
        <p className="muted small">
          Select a box to light what feeds it and what it feeds. Its + opens it in place, down to
          ops. Scroll or drag to move, and pinch or Ctrl-scroll to zoom.
        </p>
      </Group>
    </>
  );
}
