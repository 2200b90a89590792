import type { Schema } from "../api/client";
import { flopsInWords, whole } from "../lib/format";
import { Facts } from "./layout";

const lines = (items: string[]) =>
  items.length > 0 &&
  items.map((item, index) => (
    <div key={index} className="mono">
      {item}
    </div>
  ));

export function VersionFacts({ version }: { version: Schema<"Version"> }) {
  const code = (value: string | null | undefined) => value && <code>{value}</code>;
  return (
    <Facts
      of={{
        Source: code(version.source),
        Parameters: version.params !== null && whole(version.params),
        FLOPs: version.flops !== null && flopsInWords(version.flops, version.uncounted_ops),
        Layers: version.layers !== null && `${whole(version.layers)}, in ${whole(version.ops)} ops`,
        Inputs: lines(version.inputs),
        Mode: version.mode,
        Device: version.device === "meta" ? "meta (no weights)" : version.device,
        Libraries: lines(Object.entries(version.libraries).map((entry) => entry.join(" "))),
        Revision: code(version.revision),
        Commit: code(version.git_commit),
        Weights: code(version.weights_uri),
        Fingerprint: code(version.fingerprint?.slice(0, 12)),
      }}
    />
  );
}
