"""The process that runs raw queries and receives their results, one at a time.

The driver reads a row whole, and one short query can make a row of gigabytes. So results arrive
here, in a process that the API can kill.
"""

import math
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import msgspec
import neo4j
from neo4j.exceptions import (
    AuthError,
    Neo4jError,
    ServiceUnavailable,
    SessionExpired,
    TransientError,
)
from neo4j.graph import Node, Path, Relationship
from neo4j.spatial import Point
from neo4j.time import Date, DateTime, Duration, Time

from catalog.errors import InvalidInput, InvalidQuery, TimedOut, TooLarge
from catalog.projection.cypher import guard
from catalog.storage.database import Database, outages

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


# The key under which a query's transaction carries its `Task.id`.
TAG = "catalog_query"
# After this long past a query's limit, the API is taken to be gone and the process ends itself.
_ORPHAN_SECONDS = 30
# What a server that is starting or stopping says.
_STOPPING = ("DatabaseNotFound", "Terminated")


class Task(msgspec.Struct):
    id: str
    query: str
    parameters: dict[str, Any]
    # False only checks the query.
    run: bool
    seconds: float
    rows: int
    bytes: int


def too_slow(seconds: float) -> str:
    return (
        f"The query was stopped after {seconds:g} s (CATALOG_CYPHER_SECONDS). Narrow it with "
        "{graph: $graph}, and end a variable-length pattern with DISTINCT on its far end."
    )


def answer(message: bytes, db: Database) -> bytes:
    """Return the JSON of the result, given that of a `Task`."""
    task = msgspec.json.decode(message, type=Task)
    signal.alarm(math.ceil(task.seconds) + _ORPHAN_SECONDS)
    try:
        return _answer(db, task)
    finally:
        signal.alarm(0)


def _answer(db: Database, task: Task) -> bytes:
    with outages():
        try:
            with _begin(db, task) as tx:
                guard.check(tx, task.query, task.parameters)
                result = _read(tx, task) if task.run else b"null"
                tx.rollback()
                return result
        except Neo4jError as error:
            raise _translated(error, task) from None
        except (ServiceUnavailable, SessionExpired):
            db.driver.verify_connectivity()  # Raises in an outage.
            raise InvalidQuery(
                "Neo4j dropped the query's connection or fell silent. The query may be nested too "
                "deeply, or one row may be too large: return more rows, with less in each."
            ) from None
        except OverflowError:
            raise InvalidInput("A parameter holds an integer beyond 64 bits.") from None
        except RecursionError:
            raise InvalidQuery("The result or a parameter is nested too deeply.") from None


@contextmanager
def _begin(db: Database, task: Task) -> Iterator[neo4j.Transaction]:
    with db.session(neo4j.READ_ACCESS) as session:
        begin = partial(session.begin_transaction, {TAG: task.id}, task.seconds)
        try:
            tx = begin()
        except (ServiceUnavailable, SessionExpired):
            tx = begin()  # The pooled connection may date from before a restart of the server.
        with tx:
            yield tx


def _read(tx: neo4j.Transaction, task: Task) -> bytes:
    result = tx.run(task.query, task.parameters)
    rows: list[msgspec.Raw] = []
    room, truncated = task.bytes, False
    for record in result:
        row = msgspec.json.encode([to_json(value) for value in record])
        room -= len(row) + 1
        if len(rows) == task.rows or room < 0:
            truncated = True
            break
        rows.append(msgspec.Raw(row))
    return msgspec.json.encode({"columns": result.keys(), "rows": rows, "truncated": truncated})


def _translated(error: Neo4jError, task: Task) -> Exception:
    """Return the error for a query's own fault, and `error` itself for an outage."""
    code = error.code or ""
    if "TransactionTimedOut" in code:
        return TimedOut(too_slow(task.seconds))
    if "Memory" in code:
        return TooLarge(
            "The query needs more memory than Neo4j gives a transaction "
            "(db.memory.transaction.max). Collect or sort fewer rows."
        )
    if "StackOverFlow" in code:
        return InvalidQuery("The query is nested too deeply.")
    if isinstance(error, AuthError | TransientError) or code.endswith(_STOPPING):
        return error
    return InvalidQuery(error.message or code)
