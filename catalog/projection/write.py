"""The one way in which a graph gets into Neo4j.

An ordinary graph is one statement. A larger one is written as drafts, which have no public label,
and is then revealed. Either way its Graph node comes last.
"""

from contextlib import suppress

from neo4j.exceptions import ConstraintError

from catalog.graph.graph import Graph
from catalog.projection import statements
from catalog.projection.documents import keep_document
from catalog.projection.drafts import Drafts
from catalog.projection.limits import check_storable
from catalog.projection.remove import erase_unfinished
from catalog.projection.rows import Rows
from catalog.settings.queries import GraphSettings
from catalog.storage.database import Transaction
from catalog.storage.leases import lease
from catalog.storage.store import Store

_STATE = """
RETURN EXISTS { (:Graph {id: $graph}) } AS known, EXISTS { (:Unfinished {graph: $graph}) } AS begun
"""


def write_graph(store: Store, graph: Graph) -> str:
    """Store a graph's document and nodes, unless they are there already, and return its id."""
    with lease(store, graph.id):
        state = store.db.read(_STATE, graph=graph.id)[0]
        if state["known"]:
            keep_document(store, graph)
            return graph.id
        store.require_room()
        settings = GraphSettings.load()
        check_storable(graph.structure, settings)
        rows = Rows(graph)
        store.files.put(graph.to_json().encode())
        if state["begun"]:
            erase_unfinished(store, graph.id)
        if len(rows) > settings.graph_batch_elements:
            _write_in_batches(store, graph.id, rows)
        else:
            # Another writer can get there first only if this one froze and lost its lease.
            with suppress(ConstraintError):
                store.db.write(statements.WHOLE, graph=graph.id, batch=rows.whole())
    return graph.id


def plan_write(store: Store) -> None:
    """Have Neo4j plan the write, which takes it longer than writing an ordinary graph."""
    store.db.write(f"EXPLAIN {statements.WHOLE}", graph="", batch={})


def _write_in_batches(store: Store, graph: str, rows: Rows) -> None:
    drafts = Drafts(store, graph, rows)

    def finish(tx: Transaction) -> None:
        batch = {"root": drafts.root, "properties": rows.graph}
        tx.run(statements.FINISH, graph=graph, batch=batch)
        drafts.mark.clear(tx)

    drafts.create()
    drafts.reveal(finish)
