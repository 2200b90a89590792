"""Graphs in Neo4j: their schema, the one write path, and their removal."""

from catalog.projection.documents import load_graph
from catalog.projection.remove import delete_graph, sweep_unfinished
from catalog.projection.write import write_graph

__all__ = ["delete_graph", "load_graph", "sweep_unfinished", "write_graph"]
