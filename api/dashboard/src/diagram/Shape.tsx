import type { CSSProperties } from "react";
import { GAP, HEADER_HEIGHT, PADDING, repeatsText, TOGGLE_WIDTH } from "./measure";
import type { Box, NodeLook } from "./types";

/** One node, as plain SVG: the canvas and saved pictures both use it. */
export function Shape({ box, look }: { box: Box; look: NodeLook }) {
  const { form, width, height } = box;
  const slim = form === "pill" || form === "port";
  const twoLines = form === "box" || form === "pile";
  const middle = slim ? height / 2 : form === "group" ? HEADER_HEIGHT / 2 : 15;
  const radius = slim ? height / 2 : form === "group" ? 12 : 7;
  const right = width - (box.toggle ? TOGGLE_WIDTH : PADDING - 4);
  const style = { "--colour": look.colour, "--heat": `${Math.round((look.heat ?? 0) * 55)}%` };

  return (
    <g
      className={`shape ${form} ${look.mark ?? ""} ${look.heat ? "hot" : ""} ${box.hasError ? "faulty" : ""}`}
      style={style as CSSProperties}
    >
      {form === "pile" &&
        [8, 4].map((shift) => (
          <rect
            key={shift}
            className="body"
            x={shift}
            y={shift}
            width={width}
            height={height - 2 * shift}
            rx={radius}
          />
        ))}
      {(look.halo || look.mark === "selected") && (
        <rect
          className="halo"
          x={-2}
          y={-2}
          width={width + 4}
          height={height + 4}
          rx={radius + 2}
        />
      )}
      <rect className="body" width={width} height={height} rx={radius} />
      <text x={PADDING} y={middle + 4.5}>
        <tspan className="title">{box.title}</tspan>
        {box.subtitle && (
          <tspan className="subtitle" dx={GAP}>
            {box.subtitle}
          </tspan>
        )}
        {repeatsText(box) && (
          <tspan className="repeats" dx={GAP}>
            {repeatsText(box)}
          </tspan>
        )}
        {slim && (
          <tspan className="detail" dx={GAP}>
            {box.detail}
          </tspan>
        )}
      </text>
      {twoLines && (
        <>
          <text className="detail" x={PADDING} y={35}>
            {box.detail}
          </text>
          <text className="figure" x={width - 9} y={35} textAnchor="end">
            {look.figure}
          </text>
        </>
      )}
      {!twoLines && box.hasFigure && (
        <text className="figure" x={right - (box.warning ? 22 : 2)} y={middle + 4} textAnchor="end">
          {look.figure}
        </text>
      )}
      {box.warning && (
        <g className="warning" transform={`translate(${right - 9} ${middle})`}>
          {box.hasError ? (
            <circle className="sign" r={6} cy={0.6} />
          ) : (
            <path className="sign" d="M0-6 6.5 5.5h-13z" />
          )}
          <path className="bang" d="M0-2v3.2M0 3.6v.1" />
        </g>
      )}
      {form === "group" && (
        <circle className="knob" cx={width - TOGGLE_WIDTH / 2 - 1} cy={middle} r={9} />
      )}
      {box.toggle && (
        <path
          className="toggle"
          transform={`translate(${width - TOGGLE_WIDTH / 2 - 1} ${middle})`}
          d={box.toggle === "open" ? "M-4 0h8M0-4v8" : "M-4 0h8"}
        />
      )}
    </g>
  );
}
