import { useState } from "react";
import type { VersionPath } from "../api/client";
import { useTree } from "../api/queries";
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
  const modules = useTree(path, wanted).data?.items;
  const words = typed.toLowerCase().split(/\s+/);
  const suggestions = modules
    ?.filter(
      ({ path, type, aliases }) =>
        path &&
        words.every((word) => [path, type, ...aliases].join(" ").toLowerCase().includes(word)),
    )
    .sort((a, b) => Number(b.path === typed.trim()) - Number(a.path === typed.trim()))
    .slice(0, SHOWN)
    .map(({ path, type }) => ({ value: path, detail: type }));
  return (
    <Combobox
      label="Find a layer"
      placeholder="Find a layer or type"
      typed={typed}
      onType={setTyped}
      onFocus={() => setWanted(true)}
      suggestions={suggestions}
      onPick={(layer) => {
        setTyped("");
        onPick(layer);
      }}
    />
  );
}
