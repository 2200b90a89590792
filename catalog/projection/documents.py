"""Stored graphs as `Graph` objects, for the questions that are answered in memory."""

import threading
from collections import OrderedDict

from catalog.errors import Damaged, NotFound
from catalog.graph.graph import Graph
from catalog.settings.queries import GraphSettings
from catalog.storage.store import Store

# A graph's id is the hash of its document, so an entry is right for every store and for ever.
_recent: OrderedDict[str, Graph] = OrderedDict()
_lock = threading.Lock()


def load_graph(store: Store, graph: str) -> Graph:
    """Return the graph with that id, keeping the most recently used ones in memory."""
    with _lock:
        if graph in _recent:
            _recent.move_to_end(graph)
            return _recent[graph]
    loaded = read_graph(store, graph)
    room = GraphSettings.load().graph_cache_ops
    with _lock:
        _recent[graph] = loaded
        held = sum(map(_weight, _recent.values()))
        while held > room and len(_recent) > 1:
            held -= _weight(_recent.popitem(last=False)[1])
    return loaded


def read_document(store: Store, graph: str) -> bytes:
    """Return the bytes that were stored, once they are checked against the graph's id."""
    try:
        return store.files.get(graph)
    except NotFound:
        raise Damaged(
            f"The file store has no document for graph {graph}. Check that every service has the "
            "same CATALOG_FILES_URL. Otherwise publish the model again, or run "
            "`catalog verify --from BACKUP` on the server."
        ) from None


def read_graph(store: Store, graph: str) -> Graph:
    """Return the graph with that id from its file, whatever is in memory."""
    return Graph._from_stored(read_document(store, graph), graph)


def keep_document(store: Store, graph: Graph) -> None:
    """Store a graph's document, unless an undamaged copy is there. The caller holds its lease."""
    if not store.files.is_intact(graph.id):
        store.files.put(graph.to_json().encode())


def _weight(graph: Graph) -> int:
    return max(len(graph.ops), len(graph.modules), len(graph.tensors) // 4)
