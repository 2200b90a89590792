"""Graphs in Neo4j: their schema, the one write path, and their removal."""

from catalog.store.graphs.documents import load_graph
from catalog.store.graphs.remove import delete_graph, sweep_unfinished
from catalog.store.graphs.schema import SCHEMA
from catalog.store.graphs.write import write_graph

__all__ = ["SCHEMA", "delete_graph", "load_graph", "sweep_unfinished", "write_graph"]
