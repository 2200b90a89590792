"""The values in a Cypher result, as JSON."""

import math
from typing import Any

from neo4j.graph import Node, Path, Relationship
from neo4j.spatial import Point
from neo4j.time import Date, DateTime, Duration, Time

KIND = "$kind"


def to_json(value: Any) -> Any:
    match value:
        case None | bool() | int() | str():
            return value
        case float():
            # JSON has no number for these, and null would hide them.
            return value if math.isfinite(value) else _NOT_FINITE[repr(value)]
        case Node():
            return {KIND: "node", "labels": sorted(value.labels), **_entity(value)}
        case Relationship():
            start, end = (None if node is None else node.element_id for node in value.nodes)
            ends = {"start": start, "end": end}
            return {KIND: "relationship", "type": value.type, **ends, **_entity(value)}
        case Path():
            nodes, relationships = to_json(list(value.nodes)), to_json(list(value.relationships))
            return {KIND: "path", "nodes": nodes, "relationships": relationships}
        case Date() | DateTime() | Duration() | Time():
            return value.iso_format()
        case Point():
            return {KIND: "point", "srid": value.srid, "coordinates": to_json(list(value))}
        case dict():
            return {key: to_json(item) for key, item in value.items()}
        case list() | bytes() | bytearray():
            return [to_json(item) for item in value]
    return str(value)


_NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}


def _entity(entity: Node | Relationship) -> dict[str, Any]:
    return {"id": entity.element_id, "properties": to_json(dict(entity))}
