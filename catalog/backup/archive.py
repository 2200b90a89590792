"""The format of a backup: `manifest.json`, `parts/N.json` and `files/DIGEST` in a zip."""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta, timezone
from typing import Any

import msgspec
from neo4j.time import DateTime

from catalog.registry.references import DOCUMENT, FILE_REFERENCES, FileReference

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


class Part(msgspec.Struct):
    """Records that were read together, and that no relationship joins to another part's."""

    nodes: list[Node]
    relationships: list[Relationship]

    def having(self, label: str) -> list[dict[str, Any]]:
        return [node.properties for node in self.nodes if label in node.labels]

    def files(self, references: Iterable[FileReference] = FILE_REFERENCES) -> dict[str, str]:
        """Return the digest of each file that these records refer to, with a version that does."""
        return {
            node[reference.property]: f"{node[reference.model]}:{node[reference.version]}"
            for reference in references
            for node in self.having(reference.label)
            if reference.property in node
        }

    def graphs(self) -> dict[str, str]:
        return self.files([DOCUMENT])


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
