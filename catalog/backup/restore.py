"""Loading a backup into an empty catalog. One that was cut short goes on where it stopped."""

from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from zipfile import ZipFile

from neo4j.exceptions import ConstraintError

from catalog.backup.archive import (
    Manifest,
    Part,
    file_name,
    from_json,
    read_part,
)
from catalog.backup.records import LINKS_BETWEEN_MODELS, model_batches, read_rest
from catalog.errors import Busy, Conflict
from catalog.graph.graph import Graph
from catalog.projection import write_graph
from catalog.registry.collector import DOCUMENT, PAUSE
from catalog.registry.models import refresh
from catalog.storage.database import Database, Transaction
from catalog.storage.leases import lease
from catalog.storage.migrations import migrate
from catalog.storage.store import Store

_CREATE_NODES = """
UNWIND $nodes AS node CREATE (n:$(node.labels)) SET n = node.properties
RETURN collect(elementId(n)) AS ids
"""
_CREATE_RELATIONSHIPS = """
UNWIND $relationships AS link
MATCH (a) WHERE elementId(a) = link.start WITH link, a MATCH (b) WHERE elementId(b) = link.end
CREATE (a)-[r:$(link.type)]->(b) SET r = link.properties
"""
_ATTACH_GRAPHS = """
UNWIND $ids AS id
MATCH (v:Version) WHERE elementId(v) = id
MATCH (g:Graph {id: v.graph})
CREATE (v)-[:HAS_GRAPH]->(g)
SET v.fingerprint = g.fingerprint
RETURN count(DISTINCT g) AS graphs
"""
# Its aliases stay, and give an error rather than another version. Its job can be retried.
_FAIL_VERSION = """
MATCH (m:Model {name: $name})-[:HAS_VERSION]->(v {number: $number})
SET v.status = 'failed', v.error = $error, v.graph = null, v.fingerprint = null
FOREACH (job IN [(j:Job)-[:BUILDS]->(v) | j] | SET job.status = 'failed', job.error = $error)
"""
_PAUSED = "It was restored from a backup."
_LOST = "Its graph document was lost or damaged, and was left out when the catalog was restored."


def restore(store: Store, path: Path, manifest: Manifest, report: Callable[[str], None]) -> None:
    """Load a backup that `check_backup` passed. Each model appears whole, or not yet."""
    migrate(store)
    # Graphs are written before their versions, and the collector would take them for unused.
    with lease(store, PAUSE), ZipFile(path) as archive:
        for number in range(_parts_done(store.db, manifest), manifest.parts):
            _load(store, archive, number, manifest.lost)
            if manifest.parts > 2:
                report(f"Restored part {number + 1} of {manifest.parts}")
        # Records of an older schema take the same steps as an upgraded database.
        store.db.write("MATCH (s:Schema) SET s.version = $version", version=manifest.schema)
        migrate(store)
        for statement in LINKS_BETWEEN_MODELS:
            store.db.write(statement)
        store.db.write("MATCH (mark:Restore) DELETE mark")
    for row in store.db.read("MATCH (hook:Webhook) RETURN hook.id AS id ORDER BY hook.created_at"):
        report(
            f"The webhook {row['id']} is paused, and sends nothing until an admin runs "
            f"`catalog webhook resume {row['id']}`."
        )


def _parts_done(db: Database, manifest: Manifest) -> int:
    for row in db.read("MATCH (mark:Restore {backup: $id}) RETURN mark.done AS n", id=manifest.id):
        return int(row["n"])
    if any(model_batches(db)) or any(node.labels != ["Event"] for node in read_rest(db).nodes):
        raise Conflict(
            "This catalog has models, tokens or saved queries of its own, and nothing was changed. "
            "Restore into an empty one, such as a new CATALOG_HOME."
        )
    db.write("MERGE (mark:Restore) SET mark.backup = $id, mark.done = 0", id=manifest.id)
    return 0


def _load(store: Store, archive: ZipFile, number: int, lost: Collection[str]) -> None:
    part = read_part(archive, number)
    # The backup may be on trial, while the real catalog goes on sending.
    for hook in part.having("Webhook"):
        hook.setdefault("paused", _PAUSED)
    graphs = set()
    for digest, reference in {(file.digest, file.reference) for file in part.files()}:
        if digest in lost:
            continue
        with archive.open(file_name(digest)) as file:
            if reference == DOCUMENT:
                graphs.add(write_graph(store, Graph._from_stored(file.read(), digest)))
            else:
                reference.files(store).put(file)
    store.require_room()
    try:
        store.db.transaction(partial(_commit_part, part=part, number=number, graphs=graphs))
    except ConstraintError as error:
        raise Conflict(
            f"Something was added to the catalog during the restore ({error.message}). "
            "Restore into an empty one, and let people in afterwards."
        ) from None


def create_records(tx: Transaction, part: Part) -> list[str]:
    """Create a part's nodes and relationships, and return the nodes' ids."""
    nodes = [{"labels": n.labels, "properties": from_json(n.properties)} for n in part.nodes]
    ids: list[str] = tx.run(_CREATE_NODES, nodes=nodes)[0]["ids"]
    relationships = [
        {
            "type": link.type,
            "start": ids[link.start],
            "end": ids[link.end],
            "properties": from_json(link.properties),
        }
        for link in part.relationships
    ]
    tx.run(_CREATE_RELATIONSHIPS, relationships=relationships)
    return ids


def _commit_part(tx: Transaction, part: Part, number: int, graphs: set[str]) -> None:
    ids = create_records(tx, part)
    if tx.run(_ATTACH_GRAPHS, ids=ids)[0]["graphs"] != len(graphs):
        raise Busy("A graph was deleted as it was restored. Run the command again to go on.")
    for version in part.having("Version"):
        if "graph" in version and version["graph"] not in graphs:
            tx.run(_FAIL_VERSION, name=version["model"], number=version["number"], error=_LOST)
            refresh(tx, version["model"])
    tx.run("MATCH (mark:Restore) SET mark.done = $done", done=number + 1)
