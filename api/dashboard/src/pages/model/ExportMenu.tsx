import { Download } from "lucide-react";
import type { VersionPath } from "../../api/client";
import type { operations } from "../../api/schema";
import { link } from "../../lib/url";
import { Menu } from "../../ui/inputs";

type Format = NonNullable<NonNullable<operations["export"]["parameters"]["query"]>["format"]>;

const FORMATS: Record<Format, string> = {
  json: "Graph document",
  layers: "Layers and tensors JSON",
  networkx: "networkx JSON",
  graphml: "GraphML",
  dot: "DOT",
  mermaid: "Mermaid",
  "model-explorer": "Model Explorer JSON",
  text: "Text drawing",
  svg: "SVG drawing",
  html: "Interactive HTML file",
};

export function ExportMenu({ path: { name, version } }: { path: VersionPath }) {
  return (
    <Menu
      label={
        <>
          <Download />
          Export
        </>
      }
    >
      {Object.entries(FORMATS).map(([format, label]) => (
        <a
          key={format}
          href={link(`/api/v1/models/${name}/versions/${version}/export`, { format })}
          download
        >
          {label}
        </a>
      ))}
    </Menu>
  );
}
