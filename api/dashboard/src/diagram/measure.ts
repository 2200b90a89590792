import type { DiagramNode } from "./types";

// These match diagram.css.
const FONTS = {
  title: '600 13px "Inter Variable"',
  subtitle: '12px "Inter Variable"',
  detail: '10.5px "JetBrains Mono Variable"',
};
export const PADDING = 12;
export const GAP = 7;
export const TOGGLE_WIDTH = 26;
export const HEADER_HEIGHT = 34;
const FIGURE_WIDTH = 50;
const WARNING_WIDTH = 20;

let pen: CanvasRenderingContext2D | null = null;

export const loadFonts = () =>
  Promise.allSettled(Object.values(FONTS).map((font) => document.fonts.load(font)));

export function textWidth(text: string, font: keyof typeof FONTS) {
  pen ??= document.createElement("canvas").getContext("2d");
  if (!pen || !text) return 0;
  pen.font = FONTS[font];
  return pen.measureText(text).width;
}

export const repeatsText = ({ repeats = 1 }: DiagramNode) => (repeats > 1 ? `×${repeats}` : "");

/** A node's size; for a group, the least that its header needs. */
export function sizeOf(node: DiagramNode) {
  const room = (text: string, font: keyof typeof FONTS) => (text ? textWidth(text, font) + GAP : 0);
  const heading =
    room(node.title, "title") + room(node.subtitle, "subtitle") + room(repeatsText(node), "title");
  const detail = room(node.detail, "detail");
  const margins =
    2 * PADDING - GAP + (node.toggle ? TOGGLE_WIDTH - GAP : 0) + (node.warning ? WARNING_WIDTH : 0);
  // Even widths put centres on whole pixels, which keeps edges sharp.
  const even = (width: number) => 2 * Math.ceil(width / 2);
  const figure = node.hasFigure ? FIGURE_WIDTH : 0;
  if (node.form === "group")
    return { width: even(heading + figure + margins), height: HEADER_HEIGHT };
  if (node.form === "pill" || node.form === "port")
    return { width: even(heading + detail + figure + margins), height: 26 };
  return {
    width: even(Math.max(176, heading + margins, detail + FIGURE_WIDTH + 2 * PADDING)),
    height: 44,
  };
}
