import { useMutation } from "@tanstack/react-query";
import { Download } from "lucide-react";
import { download } from "../lib/download";
import { Menu } from "../ui/inputs";
import { Failure } from "../ui/states";
import { toPng, toSvg } from "./picture";
import type { Picture } from "./types";

const FORMATS = { svg: toSvg, png: toPng };

export function SaveMenu({ name, picture }: { name: string; picture: Picture }) {
  const save = useMutation({
    mutationFn: async (format: keyof typeof FORMATS) =>
      download(`${name}.${format}`, await FORMATS[format](picture)),
    meta: { refetch: false },
  });
  return (
    <>
      <Failure error={save.error} />
      <Menu
        label={
          <>
            <Download />
            Save
          </>
        }
      >
        <button onClick={() => save.mutate("svg")}>Save as SVG</button>
        <button onClick={() => save.mutate("png")}>Save as PNG</button>
      </Menu>
    </>
  );
}
