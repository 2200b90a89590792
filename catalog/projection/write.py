"""The one way in which a graph gets into Neo4j.

An ordinary graph is one statement. A larger one is written as drafts, which have no public label,
and is then revealed. Either way its Graph node comes last.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

from neo4j.exceptions import ConstraintError

from catalog.graph.graph import Graph
from catalog.projection import statements
from catalog.projection.limits import check_storable
from catalog.projection.remove import erase_unfinished
from catalog.projection.rows import Row, Rows
from catalog.projection.schema import NODES, Link
from catalog.projection.unfinished import Unfinished
from catalog.settings.queries import GraphSettings
from catalog.storage.database import Database, Transaction
from catalog.storage.leases import lease
from catalog.storage.store import Store

T = TypeVar("T")

# In a transaction's memory, a node with its properties weighs as much as this many relationships.
_NODE_WEIGHT = 4

_STATE = """
RETURN EXISTS { (:Graph {id: $graph}) } AS known, EXISTS { (:Unfinished {graph: $graph}) } AS begun
"""


def write_graph(store: Store, graph: Graph) -> str:
    """Store a graph's document and nodes, unless they are there already, and return its id."""
    with lease(store, graph.id):
        state = store.db.read(_STATE, graph=graph.id)[0]
        if state["known"]:
            if not store.files.exists(graph.id):
                store.files.put(graph.to_json().encode())
            return graph.id
        settings = GraphSettings.load()
        check_storable(graph.structure, settings)
        rows = Rows(graph)
        store.files.put(graph.to_json().encode())
        if state["begun"]:
            erase_unfinished(store, graph.id)
        if len(rows) > settings.graph_batch_elements:
            _Drafts(store.db, graph.id, rows, settings).write()
        else:
            # Another writer can get there first only if this one froze and lost its lease.
            with suppress(ConstraintError):
                store.db.write(statements.WHOLE, graph=graph.id, batch=rows.whole())
    return graph.id


class _Drafts:
    """Writes a graph that is too large for one transaction."""

    def __init__(self, db: Database, graph: str, rows: Rows, settings: GraphSettings) -> None:
        self._db = db
        self._graph = graph
        self._rows = rows
        self._settings = settings
        self._mark = Unfinished(db, graph)
        # Neo4j's id of each node, by label and position.
        self._ids: dict[str, list[int]] = {label: [] for label in NODES}

    def write(self) -> None:
        step, size = self._mark.step, self._settings.graph_batch_elements
        self._db.transaction(self._mark.claim)
        for label, rows in self._rows.nodes.items():
            for batch in _batches(rows, size // _NODE_WEIGHT):
                self._ids[label] += step(partial(self._create_nodes, label, batch))
        for link, rows in self._rows.links.items():
            for batch in _batches(rows, size):
                step(partial(self._create_links, link, batch))

        # All are revealed at once if that fits. If not, the modules are among the last.
        drafts = [(label, node) for label in NODES for node in self._ids[label]]
        size = self._settings.graph_reveal_nodes
        for early in _batches(drafts[:-size], size):
            step(partial(_reveal, early))
        step(partial(self._finish, drafts[-size:]))

    def _create_nodes(self, label: str, rows: Sequence[Row], tx: Transaction) -> list[int]:
        created = tx.run(statements.DRAFT_NODES[label], graph=self._graph, batch={"rows": rows})
        return list(created[0]["ids"])

    def _create_links(self, link: Link, rows: Sequence[Row], tx: Transaction) -> None:
        starts, ends = self._ids[link[0]], self._ids[link[2]]
        resolved = [(starts[row[0]], ends[row[1]], *row[2:]) for row in rows]
        tx.run(statements.DRAFT_LINKS[link], batch={"rows": resolved})

    def _finish(self, drafts: Sequence[tuple[str, int]], tx: Transaction) -> None:
        _reveal(drafts, tx)
        batch = {"root": self._ids["Module"][0], "properties": self._rows.graph}
        tx.run(statements.FINISH, graph=self._graph, batch=batch)
        self._mark.clear(tx)


def _reveal(drafts: Sequence[tuple[str, int]], tx: Transaction) -> None:
    for label, statement in statements.REVEAL.items():
        tx.run(statement, batch={"ids": [node for wanted, node in drafts if wanted == label]})


def _batches(rows: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (rows[start : start + size] for start in range(0, len(rows), size))
