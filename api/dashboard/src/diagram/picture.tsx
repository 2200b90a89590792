import sansUrl from "@fontsource-variable/inter/files/inter-latin-wght-normal.woff2?url";
import monoUrl from "@fontsource-variable/jetbrains-mono/files/jetbrains-mono-latin-wght-normal.woff2?url";
import { flushSync } from "react-dom";
import { createRoot } from "react-dom/client";
import { SWATCH, withCaption } from "./caption";
import { textWidth } from "./measure";
import { Shape } from "./Shape";
import type { Picture } from "./types";
import { Wires } from "./Wires";

const COLOURS = ["fill", "stroke"];
const STROKES = [
  "stroke-width",
  "stroke-opacity",
  "stroke-dasharray",
  "stroke-linecap",
  "stroke-linejoin",
];
const LETTERING = ["paint-order", "font-family", "font-size", "font-weight", "text-decoration"];
// What every browser's canvas can hold.
const MAX_PNG_SIDE = 16_000;
const MAX_PNG_PIXELS = 64e6;

const captionOf = (picture: Picture) => withCaption(picture, (text) => textWidth(text, "subtitle"));

function Drawing(picture: Picture) {
  const { layout, look } = picture;
  const { items, width, height } = captionOf(picture);
  return (
    <svg width={width} height={height} viewBox={`0 0 ${width} ${height}`}>
      <rect className="backdrop" width={width} height={height} />
      <g transform={`translate(${(width - layout.width) / 2} 0)`}>
        <Wires wires={layout.wires} look={look} />
        {layout.boxes.map((box) => (
          <g key={box.id} transform={`translate(${box.x} ${box.y})`}>
            <Shape box={box} look={look.node(box.id)} />
          </g>
        ))}
      </g>
      {items.map(({ text, colour, x, y }, index) => (
        <g key={index} className="picture-caption" transform={`translate(${x} ${y})`}>
          {colour && <rect y={3} width={10} height={10} rx={3} style={{ fill: colour }} />}
          <text x={colour ? SWATCH : 0} y={12}>
            {text}
          </text>
        </g>
      ))}
    </svg>
  );
}

/** Drawing programs do not read the `color(srgb …)` that mixed colours compute to. */
function plainColour(colour: string) {
  const [red, green, blue, alpha = 1] =
    /^color\(srgb (.*)\)$/.exec(colour)?.[1]?.split(/[ /]+/).map(Number) ?? [];
  if (red === undefined) return colour;
  return `rgba(${[red, green, blue].map((part = 0) => Math.round(part * 255)).join(",")},${alpha})`;
}

/** Copy the stylesheet's effect into attributes, so that the file stands alone. */
function inlineStyles(svg: SVGElement) {
  const lettering = [...COLOURS, ...STROKES, ...LETTERING];
  const elements = [...svg.querySelectorAll("*")];
  const attributes = elements.map((element) => {
    const style = getComputedStyle(element);
    const names = { g: ["opacity"], text: lettering, tspan: lettering }[element.tagName] ?? [
      ...COLOURS,
      ...STROKES,
    ];
    return names.map((name) => [name, plainColour(style.getPropertyValue(name))] as const);
  });
  elements.forEach((element, index) => {
    element.removeAttribute("class");
    element.removeAttribute("style");
    for (const [name, value] of attributes[index] ?? []) element.setAttribute(name, value);
  });
}

async function fontFace(family: string, url: string) {
  const content = new Uint8Array(await (await fetch(url)).arrayBuffer());
  const encoded = btoa(Array.from(content, (byte) => String.fromCharCode(byte)).join(""));
  return `@font-face{font-family:"${family}";font-weight:100 900;src:url(data:font/woff2;base64,${encoded})}`;
}

export async function toSvg(picture: Picture): Promise<Blob> {
  const fonts = await Promise.all([
    fontFace("Inter Variable", sansUrl),
    fontFace("JetBrains Mono Variable", monoUrl),
  ]);
  const holder = document.body.appendChild(document.createElement("div"));
  holder.hidden = true;
  const root = createRoot(holder);
  try {
    flushSync(() => root.render(<Drawing {...picture} />));
    const svg = holder.firstChild as SVGElement;
    inlineStyles(svg);
    const text = new XMLSerializer()
      .serializeToString(svg)
      .replace(/<\/svg>$/, `<style>${fonts.join("")}</style></svg>`);
    return new Blob([text], { type: "image/svg+xml" });
  } finally {
    root.unmount();
    holder.remove();
  }
}

export async function toPng(picture: Picture): Promise<Blob> {
  const { width, height } = captionOf(picture);
  const image = new Image();
  image.src = URL.createObjectURL(await toSvg(picture));
  try {
    await image.decode();
    const scale = Math.min(
      2,
      MAX_PNG_SIDE / Math.max(width, height),
      Math.sqrt(MAX_PNG_PIXELS / (width * height)),
    );
    const canvas = new OffscreenCanvas(Math.ceil(width * scale), Math.ceil(height * scale));
    canvas.getContext("2d")?.drawImage(image, 0, 0, canvas.width, canvas.height);
    return await canvas.convertToBlob({ type: "image/png" });
  } finally {
    URL.revokeObjectURL(image.src);
  }
}
