import { useMemo, useState } from "react";
import { SERIES } from "../charts/series";
import { Canvas } from "../diagram/Canvas";
import type { Diagram, Look } from "../diagram/types";
import { useLayout } from "../diagram/useLayout";
import { plural, shorten, text } from "../lib/format";
import { Settings } from "../ui/Settings";
import { Empty, Loaded, Notice } from "../ui/states";
import { caption, graphValues, type Result } from "./values";

const MAX_NODES = 300;
const MAX_EDGES = 600;

function draw(result: Result) {
  const all = graphValues(result);
  const nodes = new Map(all.nodes.slice(0, MAX_NODES).map((node) => [node.id, node]));
  const edges = all.relationships
    .filter(({ start, end }) => nodes.has(start) && nodes.has(end))
    .slice(0, MAX_EDGES);
  const mixed = new Set(edges.map(({ type }) => type)).size > 1;
  const diagram: Diagram = {
    direction: "DOWN",
    nodes: [...nodes.values()].map((node) => ({
      id: node.id,
      parent: null,
      form: "pill",
      name: caption(node),
      title: shorten(caption(node), 48),
      subtitle: shorten(text(node.properties.type ?? node.labels.join(":")), 32),
      detail: "",
    })),
    edges: edges.map(({ start, end, type }) => ({
      source: start,
      target: end,
      label: mixed ? type : undefined,
    })),
  };
  return {
    diagram,
    nodes,
    hiddenNodes: all.nodes.length - nodes.size,
    hiddenEdges: all.relationships.length - edges.length,
  };
}

export default function ResultGraph({ result }: { result: Result }) {
  const { diagram, nodes, hiddenNodes, hiddenEdges } = useMemo(() => draw(result), [result]);
  const layout = useLayout(diagram);
  const [selected, setSelected] = useState<string | null>(null);
  if (!nodes.size)
    return (
      <Empty title="Nothing to draw">
        Return nodes and relationships, or paths, rather than their properties.
      </Empty>
    );

  const labels = [...new Set([...nodes.values()].map((node) => node.labels[0]))];
  const look: Look = {
    node: (id) => ({
      colour: SERIES[labels.indexOf(nodes.get(id)?.labels[0]) % SERIES.length],
      mark: id === selected ? "selected" : undefined,
    }),
    edge: () => undefined,
  };
  const properties = selected && nodes.get(selected)?.properties;
  return (
    <div className="result-graph">
      {hiddenNodes + hiddenEdges > 0 && (
        <Notice tone="accent">
          Not drawn: {plural(hiddenNodes, "node")} and {plural(hiddenEdges, "relationship")}. At
          most {MAX_NODES} nodes are drawn, and a relationship needs both its ends in the result.
        </Notice>
      )}
      <Loaded query={layout}>
        {(layout) => (
          <Canvas
            embedded
            layout={layout}
            look={look}
            onSelect={setSelected}
            overlay={
              properties && (
                <div className="properties">
                  <Settings of={properties} />
                </div>
              )
            }
          />
        )}
      </Loaded>
    </div>
  );
}
