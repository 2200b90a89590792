"""Rebuilds every graph whose nodes, findings and summaries an earlier release made."""

import logging
from collections.abc import Iterator
from typing import NamedTuple

from catalog.errors import CatalogError, Unavailable
from catalog.projection.rebuild import rebuild_graph, stale_graphs
from catalog.storage.store import Store

logger = logging.getLogger(__name__)

_EVERY_GRAPH = "MATCH (g:Graph) RETURN g.id AS id ORDER BY g.created_at DESC"
_VERSIONS = """
MATCH (v:Version {graph: $graph})
RETURN v.model + ':' + v.number AS name ORDER BY v.model, v.number
"""


class Reindexed(NamedTuple):
    """One graph's outcome. It is number `done` of `total`."""

    done: int
    total: int
    versions: list[str]
    error: str | None


def reindex(store: Store, *, every: bool = False) -> Iterator[Reindexed]:
    """Rebuild the stale graphs, or `every` one. A graph that fails does not stop the others."""
    db = store.db
    graphs = [row["id"] for row in db.read(_EVERY_GRAPH)] if every else stale_graphs(db)
    graphs = list(filter(None, graphs))  # A node that is being deleted may have lost its id.
    for done, graph in enumerate(graphs, start=1):
        error = None
        try:
            rebuild_graph(store, graph, force=every)
        except Unavailable:
            raise
        except CatalogError as failure:
            error = str(failure)
        except Exception as failure:
            logger.exception("reindexing hit a bug", extra={"graph": graph})
            error = f"Rebuilding graph {graph} hit a bug: {failure!r}."
        versions = [row["name"] for row in db.read(_VERSIONS, graph=graph)]
        yield Reindexed(done, len(graphs), versions, error)
