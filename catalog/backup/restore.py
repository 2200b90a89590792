"""Loading a backup into an empty catalog. One that was cut short goes on where it stopped."""

import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import msgspec
from neo4j.exceptions import ConstraintError

from catalog.backup.archive import (
    FORMAT,
    MANIFEST,
    Manifest,
    Part,
    Stamp,
    file_name,
    from_json,
    part_name,
)
from catalog.backup.records import LINKS_BETWEEN_MODELS, model_batches, read_rest
from catalog.errors import Busy, Conflict, InvalidInput
from catalog.graph.graph import Graph
from catalog.projection import write_graph
from catalog.registry.collector import PAUSE
from catalog.storage.database import Database, Transaction
from catalog.storage.files import digest_of
from catalog.storage.leases import lease
from catalog.storage.migrations import MIGRATIONS, migrate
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
RETURN count(DISTINCT g) AS graphs
"""


def check_backup(path: Path) -> Manifest:
    """Read a backup through, so that a damaged one is refused before anything is changed."""
    try:
        with ZipFile(path) as archive:
            manifest = _read_manifest(archive)
            needed: set[str] = set()
            for number in range(manifest.parts):
                part = _read_part(archive, number)
                needed |= part.files().keys()
            for digest in needed:
                with archive.open(file_name(digest)) as file:
                    if digest_of(file) != digest:
                        raise BadZipFile(f"the file {digest} has changed")
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror or error}.") from None
    except (BadZipFile, EOFError, KeyError, msgspec.DecodeError, zlib.error) as error:
        raise InvalidInput(
            f"{path} is damaged, or `catalog backup` did not write it ({error}). "
            "Nothing was changed."
        ) from None
    return manifest


def restore(store: Store, path: Path, manifest: Manifest, report: Callable[[str], None]) -> None:
    """Load a backup that `check_backup` passed. Each model appears whole, or not yet."""
    migrate(store)
    # Graphs are written before their versions, and the collector would take them for unused.
    with lease(store, PAUSE), ZipFile(path) as archive:
        for number in range(_parts_done(store.db, manifest), manifest.parts):
            _load(store, archive, number)
            if manifest.parts > 2:
                report(f"Restored part {number + 1} of {manifest.parts}")
        # Records of an older schema take the same steps as an upgraded database.
        store.db.write("MATCH (s:Schema) SET s.version = $version", version=manifest.schema)
        migrate(store)
        for statement in LINKS_BETWEEN_MODELS:
            store.db.write(statement)
        store.db.write("MATCH (mark:Restore) DELETE mark")


def _read_manifest(archive: ZipFile) -> Manifest:
    stamp = msgspec.json.decode(archive.read(MANIFEST), type=Stamp)
    if stamp.format <= FORMAT:
        manifest = msgspec.json.decode(archive.read(MANIFEST), type=Manifest)
        if manifest.schema <= len(MIGRATIONS):
            return manifest
    raise Conflict(f"torch-catalog {stamp.release} wrote this backup. Upgrade to restore it.")


def _read_part(archive: ZipFile, number: int) -> Part:
    return msgspec.json.decode(archive.read(part_name(number)), type=Part)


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


def _load(store: Store, archive: ZipFile, number: int) -> None:
    part = _read_part(archive, number)
    for digest in part.files().keys() - part.graphs().keys():
        with archive.open(file_name(digest)) as upload:
            store.files.put(upload)
    for digest in part.graphs():
        write_graph(store, Graph._from_stored(archive.read(file_name(digest)), digest))
    try:
        store.db.transaction(partial(_create, part=part, number=number))
    except ConstraintError as error:
        raise Conflict(
            f"Something was added to the catalog during the restore ({error.message}). "
            "Restore into an empty one, and let people in afterwards."
        ) from None


def _create(tx: Transaction, part: Part, number: int) -> None:
    nodes = [{"labels": n.labels, "properties": from_json(n.properties)} for n in part.nodes]
    ids = tx.run(_CREATE_NODES, nodes=nodes)[0]["ids"]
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
    if tx.run(_ATTACH_GRAPHS, ids=ids)[0]["graphs"] != len(part.graphs()):
        raise Busy("A graph was deleted as it was restored. Run the command again to go on.")
    tx.run("MATCH (mark:Restore) SET mark.done = $done", done=number + 1)
