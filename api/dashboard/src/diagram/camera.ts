import type { Rect, Viewport } from "@xyflow/react";
import { HEADER_HEIGHT } from "./measure";
import type { Box, Layout } from "./types";

export interface Frame {
  width: number;
  height: number;
}

// Below this, labels cannot be read, so a tall graph is scrolled rather than shrunk.
const READABLE_ZOOM = 0.7;
const MARGIN = 24;

function centred(area: Rect, frame: Frame, zoom: number): Viewport {
  return {
    x: frame.width / 2 - (area.x + area.width / 2) * zoom,
    y: frame.height / 2 - (area.y + area.height / 2) * zoom,
    zoom,
  };
}

export function showAll({ width, height }: Layout, frame: Frame): Viewport {
  const zoom = Math.min(1.1, frame.width / width, frame.height / height);
  return centred({ x: 0, y: 0, width, height }, frame, zoom);
}

/** All of a graph if that is readable, else its top. */
export function showStart(layout: Layout, frame: Frame): Viewport {
  const all = showAll(layout, frame);
  if (isReadable(all)) return all;
  const zoom = Math.max(READABLE_ZOOM, Math.min(0.9, frame.width / layout.width));
  // The middle of a wide graph's top may hold nothing.
  const [first] = layout.boxes;
  const isWide = first && layout.width * zoom > frame.width;
  const middle = isWide ? first.x + first.width / 2 : layout.width / 2;
  return { x: frame.width / 2 - middle * zoom, y: 0, zoom };
}

/** A box, and the whole of the group around it if that is readable. */
export function showBox(wanted: Box, layout: Layout, frame: Frame): Viewport {
  const all = showAll(layout, frame);
  if (isReadable(all)) return all;
  const fits = ({ width, height }: Box) =>
    width * READABLE_ZOOM < frame.width && height * READABLE_ZOOM < frame.height - 2 * MARGIN;
  const first = layout.boxes.find((other) => other.parent === wanted.id);
  // The middle of a very wide group may hold nothing but edges.
  if (first && wanted.width * READABLE_ZOOM > frame.width) return showBox(first, layout, frame);
  const box = layout.boxes.find((other) => other.id === wanted.parent && fits(other)) ?? wanted;
  const zoom = Math.max(
    READABLE_ZOOM,
    Math.min(0.95, frame.width / layout.width, (frame.height - 2 * MARGIN) / box.height),
  );
  const view = centred(
    { ...box, height: Math.min(box.height, (frame.height - 2 * MARGIN) / zoom) },
    frame,
    zoom,
  );
  const within = (offset: number, room: number) =>
    room > 0 ? room / 2 : Math.min(0, Math.max(room, offset));
  return {
    x: within(view.x, frame.width - layout.width * zoom),
    y: within(view.y, frame.height - layout.height * zoom),
    zoom,
  };
}

const isReadable = ({ zoom }: Viewport) => zoom >= READABLE_ZOOM;

/** Keeps a box where it was on screen, though opening it moved it in the layout. */
function holdStill(before: Box, after: Box, { x, y, zoom }: Viewport): Viewport {
  const across = before.x + before.width / 2 - (after.x + after.width / 2);
  return { x: x + across * zoom, y: y + (before.y - after.y) * zoom, zoom };
}

export function inSight(box: Box, { x, y, zoom }: Viewport, frame: Frame) {
  const [centre, top] = [x + (box.x + box.width / 2) * zoom, y + box.y * zoom];
  return centre > 0 && centre < frame.width && top > 0 && top + HEADER_HEIGHT * zoom < frame.height;
}

/**
 * Where to look once a layout has replaced another: at the box that was `toggled`, or else at the
 * one that was nearest the middle. Some box is always left in sight.
 */
export function follow(
  before: Layout,
  after: Layout,
  toggled: Box | undefined,
  viewport: Viewport,
  frame: Frame,
): Viewport {
  const all = showAll(after, frame);
  if (isReadable(all)) return all;
  const { x, y, zoom } = viewport;
  const distance = (box: Box) =>
    Math.hypot(
      x + (box.x + box.width / 2) * zoom - frame.width / 2,
      y + box.y * zoom - frame.height / 2,
    );
  const boxes = new Map(after.boxes.map((box) => [box.id, box]));
  const known = new Set(before.boxes.map((box) => box.id));
  const anchor =
    toggled ??
    before.boxes.filter((box) => boxes.has(box.id)).sort((a, b) => distance(a) - distance(b))[0];
  // An opened pile may be replaced by its members, the first of which takes its place.
  const moved = anchor && (boxes.get(anchor.id) ?? after.boxes.find((box) => !known.has(box.id)));
  if (!anchor || !moved) return showStart(after, frame);
  const held = holdStill(anchor, moved, viewport);
  const isLost =
    moved.width * zoom > frame.width ||
    !after.boxes.some((box) => box.form !== "group" && inSight(box, held, frame));
  return isLost ? showBox(moved, after, frame) : held;
}
