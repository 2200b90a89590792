"""The database's schema, and the numbered steps that bring an older one up to date."""

import logging
from collections.abc import Callable

from neo4j.exceptions import ClientError

from catalog.errors import Conflict
from catalog.jobs.schema import SCHEMA as JOBS
from catalog.projection.schema import SCHEMA as GRAPHS
from catalog.storage.database import Database
from catalog.storage.leases import lease
from catalog.storage.store import Store

logger = logging.getLogger(__name__)

Migration = Callable[[Store], None]

_SET_VERSION = "MERGE (s:Schema) ON CREATE SET s.created_at = datetime() SET s.version = $number"


def _unique(label: str, *keys: str) -> str:
    name = "_".join((label.lower(), *keys))
    properties = ", ".join(f"n.{key}" for key in keys)
    return (
        f"CREATE CONSTRAINT {name} IF NOT EXISTS FOR (n:{label}) REQUIRE ({properties}) IS UNIQUE"
    )


def _index(label: str, *keys: str) -> str:
    name = "_".join((label.lower(), *keys))
    properties = ", ".join(f"n.{key}" for key in keys)
    return f"CREATE INDEX {name} IF NOT EXISTS FOR (n:{label}) ON ({properties})"


REGISTRY = [
    _unique("Model", "name"),
    _unique("Counter", "name"),
    _unique("Version", "model", "number"),
    _unique("Receipt", "key"),
    _unique("Event", "id"),
    _index("Event", "model"),
    _index("Event", "model", "alias"),
    _unique("Token", "id"),
    _unique("Token", "digest"),
    _unique("Token", "live_name"),
    _unique("Session", "digest"),
]


def _create_indexes(store: Store) -> None:
    for statement in (*REGISTRY, *GRAPHS, *JOBS):
        _create(store.db, statement)
    store.db.read("CALL db.awaitIndexes()")


# Step n brings a database from version n - 1 to n. Append a step, and never change a released one.
# A step that was interrupted runs again, so it must be safe to repeat.
MIGRATIONS: list[Migration] = [_create_indexes]


def migrate(store: Store) -> None:
    """Bring the database up to this release's schema. Any number of processes can call it."""
    if _supported_version(store.db) == len(MIGRATIONS):
        return
    _create(store.db, _unique("Lease", "key"))
    with lease(store, "schema"):
        for number in range(_supported_version(store.db) + 1, len(MIGRATIONS) + 1):
            logger.info("migrating the database", extra={"schema": number})
            MIGRATIONS[number - 1](store)
            store.db.write(_SET_VERSION, number=number)


def _supported_version(db: Database) -> int:
    version = db.read("OPTIONAL MATCH (s:Schema) RETURN max(s.version) AS v")[0]["v"] or 0
    if version > len(MIGRATIONS):
        raise Conflict(
            f"The database has schema version {version}, and this release knows versions up to "
            f"{len(MIGRATIONS)}. Upgrade torch-catalog; nothing was changed."
        )
    return int(version)


def _create(db: Database, statement: str) -> None:
    try:
        db.write(statement)
    except ClientError as error:
        # IF NOT EXISTS does not cover another process creating it at the same moment, as one
        # does when a slow server has let the lease run out.
        if "AlreadyExists" not in (error.code or ""):
            raise
