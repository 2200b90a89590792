"""The one way in which a graph gets into Neo4j.

An ordinary graph is one transaction. A larger one is written as drafts, which have no public
label, and is then revealed. Either way its Graph node comes last.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any, TypeVar

from neo4j.exceptions import ConstraintError

from catalog.graph.graph import Graph
from catalog.settings.queries import GraphSettings
from catalog.store.database import Transaction
from catalog.store.graphs.limits import check_storable
from catalog.store.graphs.remove import erase_unfinished
from catalog.store.graphs.rows import Link, Row, Rows
from catalog.store.graphs.schema import DRAFT, NODES, OPEN_LABEL, RELATIONSHIPS
from catalog.store.graphs.unfinished import Unfinished
from catalog.store.leases import lease
from catalog.store.store import Store

T = TypeVar("T")

# In a transaction's memory, a node with its properties weighs as much as this many relationships.
_NODE_WEIGHT = 4

_IS_KNOWN = "MATCH (:Graph {id: $graph}) RETURN true AS known"
_CREATE_GRAPH = """
MATCH (root) WHERE id(root) = $root
CREATE (g:Graph {id: $graph, graph: $graph, created: datetime()})-[:ROOT]->(root)
SET g += $properties
"""


def write_graph(store: Store, graph: Graph) -> str:
    """Store a graph's document and nodes, unless they are there already, and return its id."""
    if store.db.read(_IS_KNOWN, graph=graph.id) and store.files.exists(graph.id):
        return graph.id
    settings = GraphSettings.load()
    check_storable(graph.structure, settings)
    with lease(store, graph.id):
        store.files.put(graph.to_json().encode())
        if not store.db.read(_IS_KNOWN, graph=graph.id):
            erase_unfinished(store, graph.id)
            _Writer(store, graph, settings).write()
    return graph.id


def statements(graph: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the statements that write an ordinary graph, with parameters of the right types."""
    yield from ((_node_statement(label, label), {"graph": graph, "batch": {}}) for label in NODES)
    yield from ((_link_statement(kind), {"batch": {}}) for kind in RELATIONSHIPS)
    yield _CREATE_GRAPH, {"graph": graph, "root": 0, "properties": {}}


# Rows travel inside a map, because Neo4j plans again for each size of a list parameter.
@cache
def _node_statement(label: str, visible_as: str) -> str:
    columns = NODES[label]
    properties = ", ".join(f"{name}: row[{at}]" for at, name in enumerate(columns))
    rest = f"SET n += row[{len(columns)}] " if label == OPEN_LABEL else ""
    return (
        f"UNWIND $batch.rows AS row CREATE (n:{visible_as} {{graph: $graph, {properties}}}) "
        f"{rest}RETURN collect(id(n)) AS ids"
    )


@cache
def _link_statement(kind: str) -> str:
    names = RELATIONSHIPS[kind]
    properties = ", ".join(f"{name}: row[{at}]" for at, name in enumerate(names, start=2))
    return (
        "UNWIND $batch.rows AS row "
        "MATCH (a) WHERE id(a) = row[0] WITH row, a MATCH (b) WHERE id(b) = row[1] "
        f"CREATE (a)-[:{kind} {{{properties}}}]->(b)"
    )


class _Writer:
    def __init__(self, store: Store, graph: Graph, settings: GraphSettings) -> None:
        self._store = store
        self._graph = graph.id
        self._settings = settings
        self._rows = Rows(graph)
        # Neo4j's id of each node, by label and position.
        self._ids: dict[str, list[int]] = defaultdict(list)

    def write(self) -> None:
        if len(self._rows) <= self._settings.graph_batch_elements:
            # Another writer can get there first only if this one froze and lost its lease.
            with suppress(ConstraintError):
                self._store.db.transaction(self._write_whole)
            return
        mark = Unfinished(self._store.db, self._graph)
        self._store.db.transaction(mark.claim)
        self._write_drafts(mark)
        self._reveal(mark)

    def _write_whole(self, tx: Transaction) -> None:
        for label, rows in self._rows.nodes.items():
            self._ids[label] = self._create_nodes(label, label, rows, tx)
        for link, rows in self._rows.links.items():
            if rows:
                self._create_links(link, rows, tx)
        self._create_graph(tx)

    def _write_drafts(self, mark: Unfinished) -> None:
        size = self._settings.graph_batch_elements
        for label, rows in self._rows.nodes.items():
            for batch in _batches(rows, size // _NODE_WEIGHT):
                self._ids[label] += mark.step(partial(self._create_nodes, label, DRAFT, batch))
        for link, rows in self._rows.links.items():
            for batch in _batches(rows, size):
                mark.step(partial(self._create_links, link, batch))

    def _reveal(self, mark: Unfinished) -> None:
        """Give drafts their labels: all at once if that fits, else the modules last."""
        drafts = [(label, node) for label in NODES for node in self._ids[label]]
        size = self._settings.graph_reveal_nodes
        for batch in _batches(drafts[:-size], size):
            mark.step(partial(_label, batch))

        def finish(tx: Transaction) -> None:
            _label(drafts[-size:], tx)
            self._create_graph(tx)
            mark.clear(tx)

        mark.step(finish)

    def _create_nodes(
        self, label: str, visible_as: str, rows: Sequence[Row], tx: Transaction
    ) -> list[int]:
        statement = _node_statement(label, visible_as)
        ids: list[int] = tx.run(statement, graph=self._graph, batch={"rows": rows})[0]["ids"]
        return ids

    def _create_links(self, link: Link, rows: Sequence[Row], tx: Transaction) -> None:
        start, kind, end = link
        starts, ends = self._ids[start], self._ids[end]
        resolved = [(starts[row[0]], ends[row[1]], *row[2:]) for row in rows]
        tx.run(_link_statement(kind), batch={"rows": resolved})

    def _create_graph(self, tx: Transaction) -> None:
        root = self._ids["Module"][0]
        tx.run(_CREATE_GRAPH, graph=self._graph, root=root, properties=self._rows.graph)


def _label(drafts: Sequence[tuple[str, int]], tx: Transaction) -> None:
    for label in NODES:
        tx.run(
            f"UNWIND $batch.ids AS id MATCH (n) WHERE id(n) = id REMOVE n:{DRAFT} SET n:{label}",
            batch={"ids": [node for wanted, node in drafts if wanted == label]},
        )


def _batches(rows: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (rows[start : start + size] for start in range(0, len(rows), size))
