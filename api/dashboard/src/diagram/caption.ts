import type { Picture, Point } from "./types";

const MARGIN = 24;
const LINE = 20;
const LEAST_WIDTH = 420;
export const SWATCH = 16;

export interface CaptionItem extends Point {
  text: string;
  colour?: string;
}

/** Set the legend and the notes in lines under a layout, and give the whole picture's size. */
export function withCaption({ layout, legend, notes }: Picture, measure: (text: string) => number) {
  const width = Math.max(layout.width, LEAST_WIDTH);
  const items: CaptionItem[] = [];
  let [x, y] = [MARGIN, layout.height];
  const newLine = () => x > MARGIN && ([x, y] = [MARGIN, y + LINE]);

  for (const [text, colour] of Object.entries(legend)) {
    const room = SWATCH + measure(text);
    if (x + room > width - MARGIN) newLine();
    items.push({ text, colour, x, y });
    x += room + SWATCH;
  }
  newLine();
  let line: CaptionItem | undefined;
  for (const word of notes.flatMap((note) => note.split(" "))) {
    if (line && measure(`${line.text} ${word}`) <= width - 2 * MARGIN) line.text += ` ${word}`;
    else {
      items.push((line = { text: word, x, y }));
      y += LINE;
    }
  }
  return { items, width, height: items.length ? y + MARGIN / 2 : y };
}
