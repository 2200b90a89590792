"""Deletes graphs, and what a killed writer or deleter left behind, which is marked Unfinished."""

import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from catalog.errors import Busy
from catalog.projection.schema import DRAFT, NODES, own_nodes
from catalog.settings.queries import GraphSettings
from catalog.storage.database import Database, Transaction
from catalog.storage.leases import lease
from catalog.storage.store import Store

T = TypeVar("T")

_CLAIM = "MERGE (mark:Unfinished {graph: $graph}) SET mark.owner = $owner"
# The SET takes the node's write lock, so the test that follows sees the newest owner.
_CONFIRM = """
MATCH (mark:Unfinished {graph: $graph})
SET mark.touched = timestamp()
RETURN mark.owner = $owner AS mine
"""
_CLEAR = "MATCH (mark:Unfinished {graph: $graph}) DELETE mark"
# The SET takes the node's write lock, so the test that follows sees a version attached just now.
_DELETE_IF_UNUSED = """
MATCH (g:Graph {id: $graph})
SET g.layout = g.layout
WITH g WHERE NOT EXISTS { (g)<-[:HAS_GRAPH]-() }
DETACH DELETE g
RETURN true AS deleted
"""
# Relationships go first, since one node may have more of them than a transaction can hold.
_DELETIONS = (
    "MATCH (n)-[r]->() WITH r LIMIT $limit DELETE r RETURN count(*) AS deleted",
    "WITH n LIMIT $limit DETACH DELETE n RETURN count(*) AS deleted",
)
_UNFINISHED = "MATCH (:Unfinished {graph: $graph}) RETURN EXISTS { (:Graph {id: $graph}) } AS known"


class Unfinished:
    """Says that a graph's nodes are incomplete, and who may change them.

    A lease keeps workers apart. This stops one that froze, lost its lease and then woke up.
    """

    def __init__(self, db: Database, graph: str) -> None:
        self._db = db
        self._parameters = {"graph": graph, "owner": uuid.uuid4().hex}

    def claim(self, tx: Transaction) -> None:
        tx.run(_CLAIM, **self._parameters)

    def step(self, work: Callable[[Transaction], T]) -> T:
        """Do `work` in a transaction, unless another process has taken over."""

        def confirmed(tx: Transaction) -> T:
            if tx.run(_CONFIRM, **self._parameters) != [{"mine": True}]:
                raise Busy("Another process took over the work on this graph. Try again.")
            return work(tx)

        return self._db.transaction(confirmed)

    def clear(self, tx: Transaction) -> None:
        tx.run(_CLEAR, **self._parameters)


def delete_graph(store: Store, graph: str) -> bool:
    """Delete a graph's nodes, unless it is unknown or a version has it. Its document stays."""
    mark = Unfinished(store.db, graph)
    batch = _Batch(mark, graph, (DRAFT, *NODES))

    def start(tx: Transaction) -> bool | None:
        if not tx.run(_DELETE_IF_UNUSED, graph=graph):
            return None
        mark.claim(tx)
        return batch(tx)

    with lease(store, graph):
        done = store.db.transaction(start)
        if done is None:
            return False
        while not done:
            done = mark.step(batch)
    return True


def sweep_unfinished(store: Store) -> None:
    """Delete the nodes of each incomplete graph that no process is working on."""
    rows = store.db.read("MATCH (mark:Unfinished) RETURN mark.graph AS graph")
    # A mark that is being deleted can be read without its properties.
    for graph in filter(None, (row["graph"] for row in rows)):
        with suppress(Busy), lease(store, graph, wait=False):
            erase_unfinished(store, graph)


def erase_unfinished(store: Store, graph: str) -> None:
    """Delete a graph's nodes if they are incomplete. The caller holds its lease."""
    found = store.db.read(_UNFINISHED, graph=graph)
    if not found:
        return
    mark = Unfinished(store.db, graph)
    store.db.transaction(mark.claim)
    # A graph that was being rebuilt keeps the nodes that it shows.
    batch = _Batch(mark, graph, (DRAFT,) if found[0]["known"] else (DRAFT, *NODES))
    while not mark.step(batch):
        pass


class _Batch:
    """Deletes as much as one transaction should, and says whether that was all."""

    def __init__(self, mark: Unfinished, graph: str, labels: tuple[str, ...]) -> None:
        self._deletions = [
            own_nodes(label) + deletion for deletion in _DELETIONS for label in labels
        ]
        self._mark = mark
        self._graph = graph
        self._size = GraphSettings.load().graph_batch_elements

    def __call__(self, tx: Transaction) -> bool:
        room = self._size
        for deletion in self._deletions:
            room -= tx.run(deletion, graph=self._graph, limit=room)[0]["deleted"]
            if not room:
                return False
        self._mark.clear(tx)
        return True
