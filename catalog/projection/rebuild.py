"""Makes a stored graph's nodes again from its document, while the graph stays in use.

The new nodes are written as drafts, and change places with the old ones. Until the Graph node is
stamped with today's `LAYOUT`, questions are answered from the document. So a rebuild can be killed
at any point: the graph is then still stale, and the next rebuild starts over.
"""

from catalog.graph.graph import Graph
from catalog.projection.documents import read_graph
from catalog.projection.remove import erase_unfinished
from catalog.projection.rows import Rows
from catalog.projection.schema import LAYOUT, LINKS, NODES, own_nodes
from catalog.projection.write import Drafts
from catalog.storage.database import Reads, Transaction
from catalog.storage.leases import lease
from catalog.storage.store import Store

_GRAPH = "MATCH (g:Graph {id: $graph})"
# One that a later release wrote is left alone, or two releases would take turns to rebuild it.
_STALE = "MATCH (g:Graph) WHERE g.layout < $layout"
_REPLACE_ROOT = f"""
{_GRAPH}
FOREACH (old IN [(g)-[r:ROOT]->() | r] | DELETE old)
WITH g MATCH (root) WHERE id(root) = $root
CREATE (g)-[:ROOT]->(root)
SET g += $properties
FOREACH (v IN [(v)-[:HAS_GRAPH]->(g) | v] | SET v.fingerprint = g.fingerprint)
"""
_STAMP = f"{_GRAPH} SET g.layout = $layout"
_ROOTED = f"{_GRAPH} MATCH (g)-[:ROOT]->(:Module {{path: ''}}) RETURN properties(g) AS properties"


def stale_graphs(db: Reads) -> list[str]:
    """Return the graphs that earlier code wrote, the newest first."""
    rows = db.read(f"{_STALE} RETURN g.id AS id ORDER BY g.created_at DESC", layout=LAYOUT)
    return [row["id"] for row in rows]


def count_stale(db: Reads) -> int:
    return int(db.read(f"{_STALE} RETURN count(g) AS count", layout=LAYOUT)[0]["count"])


def layout_of(db: Reads, graph: str) -> int | None:
    """Return None if there is no such graph."""
    rows = db.read(f"{_GRAPH} RETURN coalesce(g.layout, 0) AS layout", graph=graph)
    return rows[0]["layout"] if rows else None


def rebuild_graph(store: Store, graph: str, *, force: bool = False) -> bool:
    """Rebuild a graph if it is stale, or with `force` in any case, and say whether it was."""
    db = store.db
    with lease(store, graph):
        layout = layout_of(db, graph)
        if layout is None or (layout >= LAYOUT and not force):
            return False
        store.require_room()
        rows = Rows(read_graph(store, graph))
        db.write(_STAMP, graph=graph, layout=min(layout, LAYOUT - 1))
        erase_unfinished(store, graph)
        drafts = Drafts(store, graph, rows)
        drafts.create()

        def replace_root(tx: Transaction) -> None:
            properties = {key: value for key, value in rows.graph.items() if key != "layout"}
            tx.run(_REPLACE_ROOT, graph=graph, root=drafts.root, properties=properties)

        drafts.reveal(replace_root, {label: _node_ids(db, graph, label) for label in NODES})
        # Readers see a commit's changes one by one, so the stamp follows in a commit of its own.
        drafts.mark.step(lambda tx: tx.run(_STAMP, graph=graph, layout=LAYOUT))
        erase_unfinished(store, graph)
    return True


def is_complete(db: Reads, graph: Graph) -> bool:
    """Say whether Neo4j has the graph's totals, and as many of each node and link as it should."""
    rows = Rows(graph)
    found = db.read(_ROOTED, graph=graph.id)
    if not found or any(found[0]["properties"].get(k) != v for k, v in rows.graph.items()):
        return False
    for label in NODES:
        links = db.read(
            own_nodes(label)
            + "MATCH (n)-[r]->(end) RETURN type(r) AS type, labels(end)[0] AS end, count(*) AS n",
            graph=graph.id,
        )
        counts = {(label, row["type"], row["end"]): row["n"] for row in links}
        if len(_node_ids(db, graph.id, label)) != len(rows.nodes[label]) or any(
            counts.get(link, 0) != len(rows.links[link]) for link in LINKS if link[0] == label
        ):
            return False
    return True


def _node_ids(db: Reads, graph: str, label: str) -> list[int]:
    query = own_nodes(label) + "RETURN collect(id(n)) AS ids"
    return list(db.read(query, graph=graph)[0]["ids"])
