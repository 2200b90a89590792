"""The mark on a graph that is being written or deleted over several transactions."""

import uuid
from collections.abc import Callable
from typing import TypeVar

from catalog.errors import Busy
from catalog.storage.database import Database, Transaction

T = TypeVar("T")

_CLAIM = "MERGE (mark:Unfinished {graph: $graph}) SET mark.owner = $owner"
# The SET takes the node's write lock, so the test that follows sees the newest owner.
_CONFIRM = """
MATCH (mark:Unfinished {graph: $graph})
SET mark.touched = timestamp()
RETURN mark.owner = $owner AS mine
"""
_CLEAR = "MATCH (mark:Unfinished {graph: $graph}) DELETE mark"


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
