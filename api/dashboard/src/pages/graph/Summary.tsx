import type { VersionPath } from "../../api/client";
import { useVersion } from "../../api/queries";
import { Loaded } from "../../ui/states";
import { VersionFacts } from "../../ui/VersionFacts";
import { GettingAround } from "./GettingAround";

/** The side panel while nothing is selected. */
export function Summary({ path }: { path: VersionPath }) {
  const version = useVersion(path);
  return (
    <>
      <h2>This version</h2>
      <Loaded query={version}>{(data) => <VersionFacts version={data} />}</Loaded>
      <GettingAround />
    </>
  );
}
