"""Reading and checking a backup's archive."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import msgspec

from catalog.backup.archive import FORMAT, MANIFEST, Manifest, Part, Stamp, file_name, part_name
from catalog.errors import Conflict, InvalidInput
from catalog.storage.files import digest_of
from catalog.storage.migrations import MIGRATIONS

_DAMAGE = (BadZipFile, EOFError, KeyError, msgspec.DecodeError, zlib.error)


@contextmanager
def opened_backup(path: Path) -> Iterator[tuple[ZipFile, Manifest]]:
    with _readable(path):
        archive = ZipFile(path)
    with archive:
        with _readable(path):
            manifest = _read_manifest(archive)
        yield archive, manifest


def check_backup(path: Path, *, skip_damaged: bool = False) -> Manifest:
    """Read a backup through, so that a damaged one is refused before anything is changed."""
    with opened_backup(path) as (archive, manifest), _readable(path):
        left_out = set(manifest.lost)
        intact: dict[str, bool] = {}
        for number in range(manifest.parts):
            for file in read_part(archive, number).files():
                if file.digest not in intact:
                    intact[file.digest] = holds_file(archive, file.digest)
                if intact[file.digest] or file.digest in left_out:
                    continue
                if not skip_damaged:
                    raise InvalidInput(
                        f"{path} is damaged: the {file.reference.kind} of {file.owner} has changed "
                        "or is missing. Nothing was changed. --skip-damaged restores all the rest."
                    )
                manifest.add_lost(file)
    return manifest


def holds_file(archive: ZipFile, digest: str) -> bool:
    """Say whether the archive has an undamaged copy of a file."""
    try:
        with archive.open(file_name(digest)) as file:
            return digest_of(file) == digest
    except _DAMAGE:
        return False


def read_part(archive: ZipFile, number: int) -> Part:
    return msgspec.json.decode(archive.read(part_name(number)), type=Part)


def _read_manifest(archive: ZipFile) -> Manifest:
    stamp = msgspec.json.decode(archive.read(MANIFEST), type=Stamp)
    if stamp.format <= FORMAT:
        manifest = msgspec.json.decode(archive.read(MANIFEST), type=Manifest)
        if manifest.schema <= len(MIGRATIONS):
            return manifest
    raise Conflict(f"torch-catalog {stamp.release} wrote this backup. Upgrade to restore it.")


@contextmanager
def _readable(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror or error}.") from None
    except _DAMAGE as error:
        raise InvalidInput(
            f"{path} is damaged, or `catalog backup` did not write it ({error}). "
            "Nothing was changed."
        ) from None
