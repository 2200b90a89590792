"""The format of a backup: `manifest.json`, `parts/N.json` and `files/DIGEST` in a zip."""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta, timezone
from typing import Any, NamedTuple

import msgspec
from neo4j.time import DateTime

from catalog.registry.collector import FILE_REFERENCES, FileReference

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
