"""A networkx graph, and its node-link JSON."""

import json
from typing import TYPE_CHECKING, Any

from catalog.graph.analysis import items
from catalog.graph.analysis.index import GraphIndex
from catalog.graph.render.exports.units import Grouping, UnitGraph

if TYPE_CHECKING:
    import networkx


def to_networkx(structure: GraphIndex, grouping: Grouping) -> "networkx.DiGraph[str]":
    """Containers are not nodes: each node has its `parent`, and the graph the whole tree."""
    import networkx

    units = UnitGraph(structure, grouping)
    document = structure.document
    graph: networkx.DiGraph[str] = networkx.DiGraph(
        name=document.modules[0].type,
        modules={module.path: module.type for module in document.modules},
        blind_spots=items.blind_spot_items(document),
    )
    for name, node in units.nodes.items():
        graph.add_node(
            name,
            **node.item,
            parent=structure.parent(node.path) if node.path else None,
            settings=dict(node.module.settings),
            shape=None if node.shape is None else list(node.shape),
            symbolic_shape=None if node.symbolic_shape is None else list(node.symbolic_shape),
            blind_spots=node.blind_spots,
        )
    graph.add_edges_from(units.edges)
    return graph


def write_networkx(structure: GraphIndex, grouping: Grouping) -> str:
    graph = to_networkx(structure, grouping)
    # Written out, as the name of networkx's own key for edges differs between its releases.
    data: dict[str, Any] = {
        "directed": True,
        "multigraph": False,
        "graph": graph.graph,
        "nodes": [{"id": path, **details} for path, details in graph.nodes(data=True)],
        "edges": [{"source": source, "target": target} for source, target in graph.edges],
    }
    return json.dumps(data, indent=2) + "\n"
