import type { Look, Point, Wire } from "./types";

const CORNER = 8;

function towards(from: Point, to: Point, distance: number): Point {
  const length = Math.hypot(to.x - from.x, to.y - from.y) || 1;
  const share = Math.min(distance / length, 0.5);
  return { x: from.x + (to.x - from.x) * share, y: from.y + (to.y - from.y) * share };
}

const at = ({ x, y }: Point) => `${x.toFixed(1)} ${y.toFixed(1)}`;

function roundedPath(points: Point[]) {
  return points
    .map((point, index) => {
      const [before, after] = [points[index - 1], points[index + 1]];
      if (!before) return `M${at(point)}`;
      if (!after) return `L${at(towards(point, before, 3))}`;
      return `L${at(towards(point, before, CORNER))}Q${at(point)} ${at(towards(point, after, CORNER))}`;
    })
    .join("");
}

function Arrowhead({ points }: { points: Point[] }) {
  const [before, tip] = points.slice(-2);
  if (!before || !tip) return null;
  const degrees = (Math.atan2(tip.y - before.y, tip.x - before.x) * 180) / Math.PI;
  return (
    <path
      className="head"
      d="M-.5 0-7-3.5v7z"
      transform={`translate(${at(tip)}) rotate(${degrees})`}
    />
  );
}

export function Wires({ wires, look }: { wires: Wire[]; look: Look }) {
  const marked = wires.map((wire, index) => ({ wire, index, mark: look.edge(index) }));
  // Lit edges are drawn last, over those that they cross.
  const lit = (mark: string | undefined) => Number(mark !== undefined && mark !== "dimmed");
  marked.sort((a, b) => lit(a.mark) - lit(b.mark));
  return marked.map(({ wire, index, mark }) => (
    <g key={index} className={`wire ${wire.skip ? "bypass" : ""} ${mark ?? ""}`}>
      <path className="line" d={roundedPath(wire.points)} />
      <Arrowhead points={wire.points} />
      {wire.labelAt && (
        <text x={wire.labelAt.x} y={wire.labelAt.y + 10}>
          {wire.label}
        </text>
      )}
    </g>
  ));
}
