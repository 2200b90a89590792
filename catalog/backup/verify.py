"""Checks every file that a record refers to, and every graph's nodes, and repairs what it can."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Literal
from zipfile import ZipFile

from catalog.backup.archive import file_name, holds_file
from catalog.errors import DiskFull, InvalidDocument
from catalog.projection import write_graph
from catalog.projection.documents import read_graph
from catalog.projection.rebuild import is_complete, layout_of, rebuild_graph
from catalog.projection.remove import Unfinished
from catalog.projection.schema import LAYOUT
from catalog.registry.collector import DOCUMENT, FILE_REFERENCES, FileReference, bring_back_known
from catalog.storage.leases import lease
from catalog.storage.store import Store

Fault = Literal["set-aside", "missing", "damaged", "unreadable", "stale", "incomplete"]

_DETACHED = "MATCH (v:Version {graph: $graph}) WHERE NOT EXISTS { (v)-[:HAS_GRAPH]->() }"
_ATTACH = f"{_DETACHED} MATCH (g:Graph {{id: $graph}}) CREATE (v)-[:HAS_GRAPH]->(g)"


@dataclass(frozen=True)
class Harm:
    """`kind` is a kind of file, or "projection". `versions` are those that need it."""

    kind: str
    digest: str
    fault: Fault
    versions: list[str]
    repaired: bool


@dataclass(frozen=True)
class Verifier:
    """Files come back from being set aside, or from `backup`. Projections are rebuilt."""

    store: Store
    repair: bool = True
    backup: ZipFile | None = None

    def run(self, progress: Callable[[int, int], None]) -> list[Harm]:
        files = [(ref, digest) for ref in FILE_REFERENCES for digest in self._digests(ref)]
        harms: list[Harm] = []
        for done, (reference, digest) in enumerate(files, start=1):
            # With the lease, a file that is being written or collected is not taken for harmed.
            with lease(self.store, digest):
                if owners := self._owners(reference, digest):
                    harms += self._check(reference, digest, owners)
            progress(done, len(files))
        if self.repair:  # Also a job's model files and arguments, which are not checked above.
            bring_back_known(self.store, self.store.files)
            bring_back_known(self.store, self.store.secrets)
        return harms

    def _digests(self, reference: FileReference) -> list[str]:
        rows = self.store.db.read(
            f"MATCH (n:{reference.label}) WHERE n.{reference.property} IS NOT NULL "
            f"RETURN DISTINCT n.{reference.property} AS digest"
        )
        return [row["digest"] for row in rows if row["digest"]]

    def _owners(self, reference: FileReference, digest: str) -> list[str]:
        rows = self.store.db.read(
            f"MATCH (n:{reference.label} {{{reference.property}: $digest}}) "
            f"RETURN n {{.{reference.model}, .{reference.version}}} AS node",
            digest=digest,
        )
        return sorted({reference.owner(row["node"]) for row in rows})

    def _check(self, reference: FileReference, digest: str, owners: list[str]) -> Iterator[Harm]:
        files = reference.files(self.store)
        if not files.is_intact(digest):
            fault: Fault = "missing"
            if files.exists(digest):
                fault = "damaged"
            elif files.stored_at(digest, aside=True):
                fault = "set-aside"
            repaired = self._attempt(partial(self._copy_back, reference, digest))
            yield Harm(reference.kind, digest, fault, owners, repaired)
            if not repaired:
                return
        if reference != DOCUMENT:
            return
        try:
            projection_fault = self._projection_fault(digest)
        except InvalidDocument:
            yield Harm(reference.kind, digest, "unreadable", owners, repaired=False)
            return
        if projection_fault:
            repaired = self._attempt(partial(self._rebuild, digest))
            yield Harm("projection", digest, projection_fault, owners, repaired)

    def _attempt(self, repair: Callable[[], bool]) -> bool:
        """A full disk stops the repairs, and not the checks."""
        with suppress(DiskFull):
            return self.repair and repair()
        return False

    def _copy_back(self, reference: FileReference, digest: str) -> bool:
        files = reference.files(self.store)
        files.bring_back(digest)
        if files.is_intact(digest):
            return True
        if not (self.backup and holds_file(self.backup, digest)):
            return False
        with self.backup.open(file_name(digest)) as copy:
            files.put(copy)
        return True

    def _projection_fault(self, digest: str) -> Fault | None:
        db, graph = self.store.db, read_graph(self.store, digest)
        layout = layout_of(db, digest)
        if layout is None:
            return "missing"
        if layout != LAYOUT:
            return "stale" if layout < LAYOUT else None
        is_detached = db.read(f"{_DETACHED} RETURN true LIMIT 1", graph=digest)
        return "incomplete" if is_detached or not is_complete(db, graph) else None

    def _rebuild(self, digest: str) -> bool:
        self.store.require_room()
        if not rebuild_graph(self.store, digest, force=True):
            # There is no Graph node, but some of its other nodes may be left.
            self.store.db.transaction(Unfinished(self.store.db, digest).claim)
            write_graph(self.store, read_graph(self.store, digest))
        self.store.db.write(_ATTACH, graph=digest)
        return True
