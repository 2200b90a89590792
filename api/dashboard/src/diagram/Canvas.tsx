import {
  Background,
  MiniMap,
  Panel,
  ReactFlow,
  ReactFlowProvider,
  useReactFlow,
  ViewportPortal,
} from "@xyflow/react";
import "@xyflow/react/dist/base.css";
import { Maximize, Minus, Plus } from "lucide-react";
import { useEffect, useEffectEvent, useMemo, useRef, useState, type ReactNode } from "react";
import { follow, inSight, showAll, showBox, showStart } from "./camera";
import { CanvasNode, NodeHandlers, type BoxNode } from "./CanvasNode";
import "./diagram.css";
import type { Box, Layout, Look } from "./types";
import { Wires } from "./Wires";

interface CanvasProps {
  layout: Layout;
  look: Look;
  /** The node to bring into sight. */
  focus?: string;
  /** Changes to bring the same node into sight again. */
  refocus?: number;
  /** Floats over a corner. */
  overlay?: ReactNode;
  /** It lies in a page that scrolls, and so leaves the wheel alone. */
  embedded?: boolean;
  onSelect: (id: string | null) => void;
  onToggle?: (id: string) => void;
}

const NODE_TYPES = { box: CanvasNode };
const GLIDE = { duration: 200, interpolate: "linear" } as const;
const MINIMAP_FROM = 25;

export function Canvas(props: CanvasProps) {
  return (
    <ReactFlowProvider>
      <Flow {...props} />
    </ReactFlowProvider>
  );
}

function Flow({
  layout,
  look,
  focus,
  refocus,
  overlay,
  embedded,
  onSelect,
  onToggle,
}: CanvasProps) {
  const flow = useReactFlow();
  const element = useRef<HTMLDivElement>(null);
  const toggled = useRef<Box>(null);
  const shown = useRef<Layout>(null);
  const [ready, setReady] = useState(false);
  const frame = () => element.current?.getBoundingClientRect() ?? { width: 1, height: 1 };

  function reveal(box: Box) {
    if (!inSight(box, flow.getViewport(), frame()))
      void flow.setViewport(showBox(box, layout, frame()), GLIDE);
  }

  const aim = useEffectEvent(() => {
    const focused = layout.boxes.find((box) => box.id === focus);
    const before = shown.current;
    const opened = toggled.current ?? undefined;
    if (before === layout) return void (focused && !opened && reveal(focused));
    shown.current = layout;
    toggled.current = null;
    const followed = before && follow(before, layout, opened, flow.getViewport(), frame());
    const hidesFocus = focused && !opened && !(followed && inSight(focused, followed, frame()));
    void flow.setViewport(
      hidesFocus ? showBox(focused, layout, frame()) : (followed ?? showStart(layout, frame())),
    );
  });
  useEffect(() => {
    if (ready) aim();
  }, [ready, layout, focus, refocus]);

  const nodes = useMemo(
    () =>
      layout.boxes.map((box): BoxNode => ({
        id: box.id,
        type: "box",
        position: { x: box.x, y: box.y },
        width: box.width,
        height: box.height,
        // Edges run under the nodes, and show through groups.
        zIndex: 2,
        data: { box, look: look.node(box.id) },
      })),
    [layout, look],
  );
  const handlers = {
    reveal,
    select: (box: Box) => onSelect(box.id),
    toggle: (box: Box) => {
      toggled.current = box;
      onToggle?.(box.id);
    },
  };

  return (
    <div
      ref={element}
      className={ready ? "canvas" : "canvas waiting"}
      onKeyDown={({ key }) => key === "Escape" && onSelect(null)}
    >
      <NodeHandlers value={handlers}>
        <ReactFlow
          nodes={nodes}
          nodeTypes={NODE_TYPES}
          onInit={() => setReady(true)}
          onPaneClick={() => onSelect(null)}
          nodesDraggable={false}
          nodesFocusable={false}
          elementsSelectable={false}
          deleteKeyCode={null}
          panActivationKeyCode={null}
          zoomOnDoubleClick={false}
          panOnScroll={!embedded}
          zoomOnScroll={false}
          preventScrolling={!embedded}
          panOnScrollSpeed={1}
          minZoom={0.02}
          maxZoom={2.5}
        >
          <Background gap={20} color="var(--line-strong)" />
          <ViewportPortal>
            <svg className="wires" width={layout.width} height={layout.height} aria-hidden>
              <Wires wires={layout.wires} look={look} />
            </svg>
          </ViewportPortal>
          <Panel position="top-left" className="floating zoom">
            <button
              className="quiet"
              aria-label="Zoom in"
              title="Zoom in"
              onClick={() => flow.zoomIn()}
            >
              <Plus />
            </button>
            <button
              className="quiet"
              aria-label="Zoom out"
              title="Zoom out"
              onClick={() => flow.zoomOut()}
            >
              <Minus />
            </button>
            <button
              className="quiet"
              aria-label="Fit the whole graph"
              title="Fit the whole graph"
              onClick={() => flow.setViewport(showAll(layout, frame()), GLIDE)}
            >
              <Maximize />
            </button>
          </Panel>
          {overlay && (
            <Panel position="bottom-left" className="floating">
              {overlay}
            </Panel>
          )}
          {nodes.length >= MINIMAP_FROM && (
            <MiniMap<BoxNode>
              className="floating"
              position="top-right"
              style={{ width: 96, height: 150 }}
              pannable
              nodeClassName={({ data }) => `${data.box.form} ${data.look.mark ?? ""}`}
            />
          )}
        </ReactFlow>
      </NodeHandlers>
    </div>
  );
}
