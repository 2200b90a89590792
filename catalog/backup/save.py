"""Writing a backup of a running catalog."""

import fcntl
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import msgspec

from catalog.backup.archive import (
    FORMAT,
    MANIFEST,
    Manifest,
    NeededFile,
    Part,
    check_backup,
    file_name,
    holds_file,
    part_name,
)
from catalog.backup.records import model_batches, read_models, read_rest
from catalog.errors import Conflict, Damaged, InvalidInput, NotFound
from catalog.registry.collector import PAUSE
from catalog.storage.disk import Disk
from catalog.storage.files import replace_durably
from catalog.storage.leases import lease
from catalog.storage.migrations import redact_record, require_catalog
from catalog.storage.store import Store

_PREFIX, _SUFFIX = ".catalog-backup-", ".draft"


_LAST_SCHEMA_WITH_SECRETS = 7
_NOT_WRITTEN = (
    "so no backup was written. `catalog verify` names all that is harmed and how to repair it, and "
    "--skip-damaged backs up all the rest."
)


def check_target(path: Path) -> None:
    """Refuse a path that cannot be written, or that holds something other than a backup."""
    if not path.parent.is_dir():
        raise InvalidInput(f"There is no folder {path.parent} to write the backup in.")
    if path.exists():
        try:
            with ZipFile(path) as archive:
                msgspec.json.decode(archive.read(MANIFEST), type=Manifest)
        except Exception:
            raise InvalidInput(f"{path} exists and is not a backup. Give another name.") from None


def save(store: Store, path: Path, *, skip_damaged: bool = False) -> Manifest:
    """Write a backup that only its owner can read. An older one stays until this one is checked."""
    # A database that is not yet migrated is saved as it is, and migrated when it is restored.
    schema = require_catalog(store.db)
    try:
        with draft_of(path) as draft:
            with ZipFile(draft, "w", ZIP_DEFLATED, compresslevel=1) as archive:
                manifest = _Writer(store, archive, draft, schema, skip_damaged).write()
            _check_draft(draft, path)
            _protect_last_copies(path, manifest)
            replace_durably(draft, path)
    except OSError as error:
        raise InvalidInput(f"Could not write {path}: {error.strerror or error}.") from error
    return manifest


class _Writer:
    def __init__(
        self, store: Store, archive: ZipFile, draft: Path, schema: int, skip_damaged: bool
    ) -> None:
        self._store = store
        self._archive = archive
        self._skip_damaged = skip_damaged
        self._copied: set[str] = set()
        # A backup must not fill a disk that the catalog itself is on.
        self._disks = list(filter(Disk("the backup", draft, 0).is_same, store.disks().values()))
        release = version("torch-catalog")
        self._manifest = Manifest(
            FORMAT, release, schema, uuid.uuid4().hex, datetime.now(UTC), 0, 0, 0
        )

    def write(self) -> Manifest:
        db = self._store.db
        self._add(read_rest(db))
        # The files of a version that is deleted meanwhile stay until they are copied.
        with lease(self._store, PAUSE):
            for names in model_batches(db):
                self._add(read_models(db, names))
        self._archive.writestr(MANIFEST, msgspec.json.encode(self._manifest))
        return self._manifest

    def _add(self, part: Part) -> None:
        if self._manifest.schema <= _LAST_SCHEMA_WITH_SECRETS:
            _redact(part)
        self._archive.writestr(part_name(self._manifest.parts), msgspec.json.encode(part))
        for file in part.files():
            if file.digest in self._manifest.lost:
                self._manifest.add_lost(file)
            elif file.digest not in self._copied:
                self._copy(file)
        self._manifest.parts += 1
        self._manifest.models += len(part.having("Model"))
        self._manifest.versions += len(part.having("Version"))

    def _copy(self, file: NeededFile) -> None:
        for disk in self._disks:
            disk.require_room()
        try:
            source = file.reference.files(self._store).open(file.digest)
        except (NotFound, Damaged) as error:
            if self._skip_damaged:
                self._manifest.add_lost(file)
                return
            harm = "lost" if isinstance(error, NotFound) else "a damaged copy of"
            raise type(error)(
                f"The file store has {harm} {file.digest}, which {file.owner} needs, {_NOT_WRITTEN}"
            ) from None
        with source, self._archive.open(file_name(file.digest), "w", force_zip64=True) as target:
            shutil.copyfileobj(source, target)
        self._copied.add(file.digest)


def _redact(part: Part) -> None:
    """Leave out of a backup what the next migration will take out of the database."""
    errors = {}
    for job in part.having("Job"):
        error = job.get("error")
        job |= redact_record(job)[0]
        errors[error] = job.get("error")
    for record in (*part.having("Version"), *part.having("Event")):
        if "error" in record:
            record["error"] = errors.get(record["error"], record["error"])
        record |= redact_record(record)[0]


def _check_draft(draft: Path, path: Path) -> None:
    try:
        check_backup(draft)
    except InvalidInput as error:
        raise Damaged(
            f"The new backup did not read back as it was written, so {path} is as it was. Check "
            "its disk, and try again."
        ) from error


def _protect_last_copies(path: Path, manifest: Manifest) -> None:
    if not (manifest.lost and path.exists()):
        return
    with ZipFile(path) as older:
        for digest, losses in manifest.lost.items():
            if holds_file(older, digest):
                raise Conflict(
                    f"{path} still has {losses[0]}, so it was not replaced. Repair the catalog "
                    f"with `catalog verify --from {path}`, or give another name."
                )


@contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """Yield an empty file beside `path` that only its owner can read. Rename it to keep it."""
    _remove_abandoned(path)
    descriptor, name = tempfile.mkstemp(_SUFFIX, _PREFIX, path.parent)
    with os.fdopen(descriptor, "wb") as file:
        try:
            # The lock ends with the process, which tells a killed backup's draft from a live one.
            with suppress(OSError):  # Not every network file system has locks.
                fcntl.flock(file, fcntl.LOCK_EX)
            yield Path(name)
        finally:
            Path(name).unlink(missing_ok=True)


def _remove_abandoned(path: Path) -> None:
    for draft in path.parent.glob(f"{_PREFIX}*{_SUFFIX}"):
        with suppress(OSError), draft.open("r+b") as file:
            if draft.stat().st_size:  # An empty one may be about to be locked.
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                draft.unlink()
