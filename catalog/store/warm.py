"""Has Neo4j plan the usual queries ahead of time: a cold server takes seconds over each."""

from collections.abc import Iterator
from typing import Any

from catalog.store.database import Row
from catalog.store.graphs import statements
from catalog.store.graphs.schema import FORWARD
from catalog.store.questions import walks
from catalog.store.store import Store

# Neo4j keeps a plan for each type of each parameter, and each tenfold step in a string's length.
_GRAPH = "0" * 64
_PATHS = ("layer2.1.bn1", "fc")


def warm_plans(store: Store) -> None:
    """Plan what a first job and its first questions need. Nothing is run."""
    for query, parameters in _queries():
        store.db.write(f"EXPLAIN {query}", **parameters)


def _queries() -> Iterator[tuple[str, dict[str, Any]]]:
    yield statements.WHOLE, {"graph": _GRAPH, "batch": {}}
    for path in _PATHS:
        asked: Row = {"graph": _GRAPH, "of": path, "depth": None, "skip": 0, "limit": 1}
        for walk in (walks.neighbours, walks.reachable):
            for backwards in (True, False):
                yield walk(FORWARD, backwards=backwards), asked
