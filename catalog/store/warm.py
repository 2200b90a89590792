"""Has Neo4j plan the usual queries ahead of time: a cold server takes seconds over each."""

from catalog.store.graphs import statements
from catalog.store.graphs.schema import FORWARD
from catalog.store.questions import walks
from catalog.store.store import Store


def warm_plans(store: Store) -> None:
    """Plan what a first job and its first questions need. Nothing is run."""
    # A plan is kept for the types of its parameters, so these match those of real calls.
    graph = "0" * 64
    store.db.write(f"EXPLAIN {statements.WHOLE}", graph=graph, batch={})
    for walk in (walks.neighbours, walks.reachable):
        for backwards in (True, False):
            query = walk(FORWARD, backwards=backwards)
            store.db.read(f"EXPLAIN {query}", graph=graph, of="fc", depth=None, skip=0, limit=1)
