"""Removes graphs and files that nothing refers to.

The database may be the wrong one, such as last week's copy. So a file that it does not know is only
set aside, and weeks later the database is asked again. Only a job's model files, which are in no
backup and were never meant to last, are deleted outright.

Each is checked again, and removed, under its lease. Writers hold that lease until their reference
is committed, so any number of collectors and writers can run at once.
"""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from catalog.errors import Busy
from catalog.projection.remove import delete_graph, sweep_unfinished
from catalog.storage.database import Record
from catalog.storage.files import Files
from catalog.storage.leases import delete_expired, is_held, lease
from catalog.storage.store import Store

logger = logging.getLogger(__name__)
# While a backup holds this lease, nothing is deleted.
PAUSE = "pause-collector"
_UNUSED_GRAPHS = "MATCH (g:Graph) WHERE NOT EXISTS { ()-[:HAS_GRAPH]->(g) } RETURN g.id AS id"
# The second test is under the job's lock, since a retry may have queued it meanwhile.
_RELEASE_MODEL_FILES = """
MATCH (j:Job) WHERE j.model_files IS NOT NULL AND j.finished_at < timestamp() - $milliseconds
SET j.locked = true
WITH j, j.model_files AS digests WHERE j.finished_at < timestamp() - $milliseconds
SET j.model_files = null
RETURN digests, j.finished_at / 1000.0 AS ended
"""
_DATABASE_CREATED = "MATCH (s:Schema) RETURN s.created_at.epochMillis / 1000.0 AS seconds"
_BATCH = 1000


class FileReference(NamedTuple):
    """Nodes with `label` hold a digest in `property`, and name their version in two more."""

    kind: str
    label: str
    property: str
    model: str = "model"
    version: str = "version"
    secret: bool = False

    def files(self, store: Store) -> Files:
        return store.secrets if self.secret else store.files

    def owner(self, node: Record) -> str:
        """Name what needs the file, for a person."""
        if node.get(self.model) is None:
            return f"a {self.label.lower()}"
        return f"{node[self.model]}:{node[self.version]}"


DOCUMENT = FileReference("document", "Version", "graph", version="number")

# Whoever puts a file holds the lease of its digest until the reference is committed. Each property
# needs an index, made by a migration step. Backups and `catalog verify` go by this list too, so it
# lacks a job's model files and hidden arguments.
FILE_REFERENCES = [
    DOCUMENT,
    FileReference("upload", "Job", "upload"),
    FileReference("profile", "Profile", "file"),
    FileReference("secret", "Webhook", "secret_file", secret=True),
]


_UNREFERENCED = " AND ".join(
    f"NOT EXISTS {{ (:{reference.label} {{{reference.property}: digest}}) }}"
    for reference in FILE_REFERENCES
)
_UNUSED_FILES = f"""
OPTIONAL MATCH (j:Job) WHERE j.model_files IS NOT NULL
UNWIND coalesce(j.model_files, [null]) AS held
WITH collect(held) AS model_files
UNWIND $digests AS digest
WITH digest WHERE NOT digest IN model_files
    AND NOT EXISTS {{ (:Job {{arguments_file: digest}}) }}
    AND NOT EXISTS {{ (:Graph {{id: digest}}) }} AND {_UNREFERENCED}
RETURN digest
"""


def collect_graph(store: Store, graph: str) -> None:
    """Delete a graph and set its document aside, unless a version has it or is about to."""
    with suppress(Busy), lease(store, graph, wait=False):
        if not is_held(store, PAUSE) and delete_graph(store, graph):
            store.files.set_aside(graph)
            logger.info("deleted an unused graph", extra={"graph": graph})


def collect_graphs(store: Store) -> None:
    """Delete every unused graph, and whatever a killed writer left in Neo4j."""
    sweep_unfinished(store)
    for row in store.db.read(_UNUSED_GRAPHS):
        if row["id"]:  # A node that is being deleted can be read without its properties.
            collect_graph(store, row["id"])
    delete_expired(store)


def collect_files(store: Store) -> None:
    """Set aside the files that nothing refers to, and settle those that were set aside before."""
    store.claim_files()
    drop_model_files(store)
    cutoff = time.time() - store.settings.unused_file_seconds
    # Files older than the database are not its own: a catalog that it replaced may have left them.
    created = store.db.read(_DATABASE_CREATED)[0]["seconds"]
    for files in (store.files, store.secrets):
        _delete_expired(store, files, bring_back_known(store, files))
        old = [digest for digest, stored in files.listing().items() if created < stored < cutoff]
        for digest in _unused(store, old):
            if _remove_unused(store, digest, files.stored_at, cutoff, files.set_aside):
                logger.info("set an unused file aside", extra={"digest": digest})
        files.delete_partial(cutoff)


def drop_model_files(store: Store) -> None:
    """Delete the saved models and weights of jobs that ended long enough ago."""
    files, milliseconds = store.files, int(store.settings.model_file_seconds * 1000)
    for row in store.db.write(_RELEASE_MODEL_FILES, milliseconds=milliseconds):
        for digest in row["digests"] or ():
            # One that was uploaded again since then is waiting for its own submission.
            if _remove_unused(store, digest, files.stored_at, row["ended"], files.delete):
                logger.info("deleted a model file", extra={"digest": digest})


def bring_back_known(store: Store, files: Files) -> dict[str, float]:
    """Bring back each file that was set aside and is known after all. Return a listing of the rest.

    Say that last week's database ran for an hour, and set aside Tuesday's document. Today's
    database has a version with that digest, so the file comes back. The document of a model that
    was really deleted is unknown to both, so it stays aside until it expires.
    """
    listing = files.listing(aside=True)
    unused = _unused(store, list(listing))
    for digest in listing.keys() - unused:
        with suppress(Busy), lease(store, digest, wait=False):
            files.bring_back(digest)
            logger.info("brought back a file that was set aside", extra={"digest": digest})
    return {digest: listing[digest] for digest in unused}


def _delete_expired(store: Store, files: Files, set_aside: dict[str, float]) -> None:
    cutoff = time.time() - store.settings.set_aside_seconds
    stored_at, delete = partial(files.stored_at, aside=True), partial(files.delete, aside=True)
    for digest, stored in set_aside.items():
        if stored < cutoff and _remove_unused(store, digest, stored_at, cutoff, delete):
            logger.info("deleted a file that was set aside", extra={"digest": digest})


def _unused(store: Store, digests: list[str]) -> set[str]:
    return {
        row["digest"]
        for start in range(0, len(digests), _BATCH)
        for row in store.db.read(_UNUSED_FILES, digests=digests[start : start + _BATCH])
    }


def _remove_unused(
    store: Store,
    digest: str,
    stored_at: Callable[[str], float | None],
    cutoff: float,
    remove: Callable[[str], None],
) -> bool:
    """Remove a file if, under its lease, it is still unused and older than `cutoff`."""
    with suppress(Busy), lease(store, digest, wait=False):
        stored = stored_at(digest)
        if stored and stored < cutoff and not is_held(store, PAUSE) and _unused(store, [digest]):
            remove(digest)
            return True
    return False
