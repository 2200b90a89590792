"""Writes a graph over several transactions: as drafts, which have no public label, at first."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any, TypeVar

from catalog.projection import statements
from catalog.projection.rows import Rows
from catalog.projection.schema import NODES, Link
from catalog.projection.unfinished import Unfinished
from catalog.settings.queries import GraphSettings
from catalog.storage.database import Transaction
from catalog.storage.store import Store

T = TypeVar("T")

# In a transaction's memory, a node with its properties weighs as much as this many relationships.
_NODE_WEIGHT = 4


class Drafts:
    """The caller holds the graph's lease, and clears `mark` when no drafts are left."""

    def __init__(self, store: Store, graph: str, rows: Rows) -> None:
        self._store = store
        self._graph = graph
        self._rows = rows
        self._settings = GraphSettings.load()
        self.mark = Unfinished(store.db, graph)
        # Neo4j's id of each node, by label and position.
        self._ids: dict[str, list[int]] = {label: [] for label in NODES}

    @property
    def root(self) -> int:
        return self._ids["Module"][0]

    def create(self) -> None:
        size = self._settings.graph_batch_elements
        self._store.db.transaction(self.mark.claim)
        for label, rows in self._rows.nodes.items():
            for batch in _batches(rows, size // _NODE_WEIGHT):
                self._ids[label] += self._grow(partial(self._create_nodes, label, batch))
        for link, rows in self._rows.links.items():
            for batch in _batches(rows, size):
                self._grow(partial(self._create_links, link, batch))

    def reveal(
        self, finish: Callable[[Transaction], None], replaced: Mapping[str, list[int]] | None = None
    ) -> None:
        """Give the drafts their labels, and make drafts of the `replaced` nodes of each label.

        All of that and `finish` are one transaction if it fits. If not, modules are among the last.
        """
        changes: list[tuple[str, int]] = []
        for label in NODES:
            changes += [(statements.HIDE[label], node) for node in (replaced or {}).get(label, [])]
            changes += [(statements.REVEAL[label], node) for node in self._ids[label]]
        size = self._settings.graph_reveal_nodes

        def last(tx: Transaction) -> None:
            _relabel(changes[-size:], tx)
            finish(tx)

        for early in _batches(changes[:-size], size):
            self.mark.step(partial(_relabel, early))
        self.mark.step(last)

    def _grow(self, work: Callable[[Transaction], T]) -> T:
        self._store.require_room()
        return self.mark.step(work)

    def _create_nodes(self, label: str, rows: Sequence[Any], tx: Transaction) -> list[int]:
        created = tx.run(statements.DRAFT_NODES[label], graph=self._graph, batch={"rows": rows})
        return list(created[0]["ids"])

    def _create_links(self, link: Link, rows: Sequence[Any], tx: Transaction) -> None:
        starts, ends = self._ids[link[0]], self._ids[link[2]]
        resolved = [(starts[row[0]], ends[row[1]], *row[2:]) for row in rows]
        tx.run(statements.DRAFT_LINKS[link], batch={"rows": resolved})


def _relabel(changes: Sequence[tuple[str, int]], tx: Transaction) -> None:
    for statement, nodes in groupby(changes, itemgetter(0)):
        tx.run(statement, batch={"ids": [node for _, node in nodes]})


def _batches(rows: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (rows[start : start + size] for start in range(0, len(rows), size))
