"""Removes graphs and files that nothing refers to.

Each is checked again, and deleted, under its lease. Writers hold that lease until their reference
is committed, so any number of collectors and writers can run at once.
"""

import logging
import time
from contextlib import suppress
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
# needs an index, made by a migration step.
FILE_REFERENCES = [
    DOCUMENT,
    FileReference("upload", "Job", "upload"),
    FileReference("profile", "Profile", "file"),
    FileReference("secret", "Webhook", "secret_file", secret=True),
]


_UNREFERENCED = " AND ".join(
    f"NOT EXISTS {{ (:{reference.label} {{{reference.property}: digest}}) }}"
    for reference in FILE_REFERENCES
    if not reference.secret
)
_UNUSED_FILES = f"""
OPTIONAL MATCH (j:Job) WHERE j.model_files IS NOT NULL
UNWIND coalesce(j.model_files, [null]) AS held
WITH collect(held) AS model_files
UNWIND $digests AS digest
WITH digest WHERE NOT digest IN model_files
    AND NOT EXISTS {{ (:Graph {{id: digest}}) }} AND {_UNREFERENCED}
RETURN digest
"""


def collect_graph(store: Store, graph: str) -> None:
    """Delete a graph and its document, unless a version has it or is about to."""
    with suppress(Busy), lease(store, graph, wait=False):
        if not is_held(store, PAUSE) and delete_graph(store, graph):
            store.files.delete(graph)
            logger.info("deleted an unused graph", extra={"graph": graph})


def collect_graphs(store: Store) -> None:
    """Delete every unused graph, and whatever a killed writer left in Neo4j."""
    sweep_unfinished(store)
    for row in store.db.read(_UNUSED_GRAPHS):
        collect_graph(store, row["id"])
    delete_expired(store)


def collect_files(store: Store) -> None:
    """Delete the files that have waited in vain for a version or a job to refer to them."""
    drop_model_files(store)
    cutoff = time.time() - store.settings.unused_file_seconds
    # Files older than the database are not its own. Without this, pointing the catalog at an
    # empty Neo4j by mistake would wipe the documents from which graphs can be rebuilt.
    created = store.db.read(_DATABASE_CREATED)[0]["seconds"]
    old = [digest for digest, stored in store.files.listing().items() if created < stored < cutoff]
    for start in range(0, len(old), _BATCH):
        for row in store.db.read(_UNUSED_FILES, digests=old[start : start + _BATCH]):
            _collect_file(store, row["digest"], cutoff)
    store.files.delete_partial(cutoff)


def drop_model_files(store: Store) -> None:
    """Delete the saved models and weights of jobs that ended long enough ago."""
    milliseconds = int(store.settings.model_file_seconds * 1000)
    for row in store.db.write(_RELEASE_MODEL_FILES, milliseconds=milliseconds):
        for digest in row["digests"] or ():
            # One that was uploaded again since then is waiting for its own submission.
            _collect_file(store, digest, row["ended"])


def _collect_file(store: Store, digest: str, cutoff: float) -> None:
    with suppress(Busy), lease(store, digest, wait=False):
        if is_held(store, PAUSE):
            return
        stored = store.files.stored_at(digest)
        if stored and stored < cutoff and store.db.read(_UNUSED_FILES, digests=[digest]):
            store.files.delete(digest)
            logger.info("deleted an unused file", extra={"digest": digest})
