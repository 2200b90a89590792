"""A networkx graph, and its node-link JSON."""

import json
from typing import Any

import networkx

from catalog.graph.analysis import items
from catalog.graph.analysis.index import GraphIndex, Types
from catalog.graph.formatting import parent_of
from catalog.graph.render.exports.units import UnitGraph


def to_networkx(
    structure: GraphIndex, depth: int | None, types: Types | None
) -> "networkx.DiGraph[str]":
    """Containers are not nodes: each node has its `parent`, and the graph the whole tree."""
    units = UnitGraph(structure, depth, types)
    document = structure.document
    graph: networkx.DiGraph[str] = networkx.DiGraph(
        name=document.modules[0].type,
        modules={module.path: module.type for module in document.modules},
        blind_spots=items.blind_spot_items(document),
    )
    for path, unit in units.units.items():
        graph.add_node(
            path,
            **items.module_item(unit.module),
            parent=parent_of(path) if path else None,
            settings=dict(unit.module.settings),
            shape=None if unit.shape is None else list(unit.shape),
            blind_spots=unit.blind_spots,
        )
    graph.add_edges_from(units.edges)
    return graph


def write(structure: GraphIndex, depth: int | None, types: Types | None) -> str:
    graph = to_networkx(structure, depth, types)
    # Written out, as the name of networkx's own key for edges differs between its releases.
    data: dict[str, Any] = {
        "directed": True,
        "multigraph": False,
        "graph": graph.graph,
        "nodes": [{"id": path, **details} for path, details in graph.nodes(data=True)],
        "edges": [{"source": source, "target": target} for source, target in graph.edges],
    }
    return json.dumps(data, indent=2) + "\n"
