"""Writing a backup of a running catalog."""

import os
import shutil
import tempfile
import uuid
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import msgspec

from catalog.backup.archive import FORMAT, MANIFEST, Manifest, Part, file_name, part_name
from catalog.backup.records import model_batches, read_models, read_rest
from catalog.errors import Conflict, InvalidInput, NotFound
from catalog.registry.collector import PAUSE
from catalog.storage.leases import lease
from catalog.storage.migrations import MIGRATIONS
from catalog.storage.store import Store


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


def save(store: Store, path: Path) -> Manifest:
    """Write a backup that only its owner can read. An older one stays until this one is whole."""
    schema = store.db.read("OPTIONAL MATCH (s:Schema) RETURN max(s.version) AS v")[0]["v"]
    if schema is None:
        raise NotFound("This Neo4j holds no catalog to back up. Check CATALOG_NEO4J_URL.")
    if schema != len(MIGRATIONS):
        raise Conflict("The catalog runs another release of torch-catalog. Back up with that one.")
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as folder:
            draft = Path(folder, "draft")
            draft.touch(mode=0o600)
            with draft.open("wb") as file:
                with ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as archive:
                    manifest = _write(store, archive, schema)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
    except OSError as error:
        raise InvalidInput(f"Could not write {path}: {error.strerror or error}.") from error
    return manifest


def _write(store: Store, archive: ZipFile, schema: int) -> Manifest:
    manifest = Manifest(
        FORMAT, version("torch-catalog"), schema, uuid.uuid4().hex, datetime.now(UTC), 0, 0, 0
    )
    copied: set[str] = set()

    def add(part: Part) -> None:
        archive.writestr(part_name(manifest.parts), msgspec.json.encode(part))
        for digest, needed_by in part.files().items():
            if digest not in copied:
                _copy(store, digest, needed_by, archive)
                copied.add(digest)
        manifest.parts += 1
        manifest.models += len(part.having("Model"))
        manifest.versions += len(part.having("Version"))

    add(read_rest(store.db))
    # The files of a version that is deleted meanwhile stay until they are copied.
    with lease(store, PAUSE):
        for names in model_batches(store.db):
            add(read_models(store.db, names))
    archive.writestr(MANIFEST, msgspec.json.encode(manifest))
    return manifest


def _copy(store: Store, digest: str, version: str, archive: ZipFile) -> None:
    try:
        source = store.files.open(digest)
    except NotFound:
        raise NotFound(
            f"The file store has lost {digest}, which {version} needs, so no backup was written. "
            "Check CATALOG_FILES_URL, or delete that version."
        ) from None
    with source, archive.open(file_name(digest), "w", force_zip64=True) as target:
        shutil.copyfileobj(source, target)
