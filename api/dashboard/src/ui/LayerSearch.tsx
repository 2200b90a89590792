import { useState } from "react";
import type { VersionPath } from "../api/client";
import { useTree } from "../api/queries";
import { whole } from "../lib/format";
import { Combobox } from "./Combobox";

const SHOWN = 50;

export function LayerSearch({
  path,
  onPick,
}: {
  path: VersionPath;
  onPick: (layer: string) => void;
}) {
  const [typed, setTyped] = useState("");
  // The whole tree is fetched only for someone who searches.
  const [wanted, setWanted] = useState(false);
  const tree = useTree(path, wanted);
  const modules = tree.data?.items;
  const words = typed.toLowerCase().split(/\s+/);
  const matches = modules
    ?.filter(
      ({ path, type, aliases }) =>
        path &&
        words.every((word) => [path, type, ...aliases].join(" ").toLowerCase().includes(word)),
    )
    .sort((a, b) => Number(b.path === typed.trim()) - Number(a.path === typed.trim()));
  const rest = (matches?.length ?? 0) - SHOWN;
  return (
    <Combobox
      label="Find a layer"
      placeholder="Find a layer or type"
      typed={typed}
      onType={setTyped}
      onFocus={() => setWanted(true)}
      suggestions={matches
        ?.slice(0, SHOWN)
        .map(({ path, type }) => ({ value: path, detail: type }))}
      request={tree}
      footer={rest > 0 ? `and ${whole(rest)} more. Type to narrow them.` : undefined}
      // A call's name, such as relu#1, is in no list.
      free={/#\d+$/.test(typed.trim())}
      onPick={(layer) => {
        setTyped("");
        onPick(layer);
      }}
    />
  );
}
