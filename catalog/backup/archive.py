"""Reading and checking a backup: `manifest.json`, `parts/N.json` and `files/DIGEST` in a zip."""

import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile, ZipFile

import msgspec
from neo4j.time import DateTime

from catalog.errors import Conflict, InvalidInput
from catalog.registry.collector import FILE_REFERENCES, FileReference
from catalog.storage.files import digest_of
from catalog.storage.migrations import MIGRATIONS

_DAMAGE = (BadZipFile, EOFError, KeyError, msgspec.DecodeError, zlib.error)


FORMAT = 1
MANIFEST = "manifest.json"


class Stamp(msgspec.Struct):
    """The part of a manifest that every format will have."""

    format: int
    release: str


class Manifest(Stamp):
    schema: int
    id: str
    created_at: datetime
    parts: int
    models: int
    versions: int
    # The files that were left out as lost or damaged, each with what needed it.
    lost: dict[str, list[str]] = {}

    def add_lost(self, file: "NeededFile") -> None:
        self.lost.setdefault(file.digest, []).append(f"the {file.reference.kind} of {file.owner}")

    def losses(self) -> list[str]:
        return sorted({loss for losses in self.lost.values() for loss in losses})

    def __str__(self) -> str:
        counts = ((self.models, "model"), (self.versions, "version"))
        return " and ".join(f"{count:,} {noun}{'s' * (count != 1)}" for count, noun in counts)


class Node(msgspec.Struct):
    labels: list[str]
    properties: dict[str, Any]


class Relationship(msgspec.Struct):
    """`start` and `end` are positions in the part's nodes."""

    type: str
    start: int
    end: int
    properties: dict[str, Any]


class NeededFile(NamedTuple):
    digest: str
    reference: FileReference
    owner: str


class Part(msgspec.Struct):
    """Records that were read together, and that no relationship joins to another part's."""

    nodes: list[Node]
    relationships: list[Relationship]

    def having(self, label: str) -> list[dict[str, Any]]:
        return [node.properties for node in self.nodes if label in node.labels]

    def files(self) -> Iterator[NeededFile]:
        for reference in FILE_REFERENCES:
            for node in self.having(reference.label):
                if reference.property in node:
                    yield NeededFile(node[reference.property], reference, reference.owner(node))


def part_name(number: int) -> str:
    return f"parts/{number}.json"


def file_name(digest: str) -> str:
    return f"files/{digest}"


# A property is never a map in Neo4j, so a map is free to stand for a time.
def to_json(properties: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: {"datetime": value.iso_format()} if isinstance(value, DateTime) else value
        for key, value in properties.items()
    }


def from_json(properties: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: _time(value["datetime"]) if isinstance(value, dict) else value
        for key, value in properties.items()
    }


def _time(text: str) -> DateTime:
    """Keep the offset an offset: left to itself, the driver stores +00:00 as the zone "UTC"."""
    time = DateTime.from_iso_format(text)
    return time.replace(tzinfo=timezone(time.utcoffset() or timedelta()))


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
