"""The connection to Neo4j. Rows are plain dicts, and an outage is always `Unavailable`."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol, TypeVar

import neo4j
from neo4j import exceptions

from catalog.errors import Busy, CatalogError, DiskFull, InvalidInput, TooLarge, Unavailable
from catalog.retry import retry
from catalog.settings.connections import ConnectionSettings, StoreSettings
from catalog.storage.disk import RESUMES, Disk

T = TypeVar("T")
Record = dict[str, Any]

_DISCONNECTED = (exceptions.ServiceUnavailable, exceptions.SessionExpired, ConnectionError)
_CONTENDED = (
    "Neo.TransientError.Transaction.DeadlockDetected",
    "Neo.TransientError.Transaction.Outdated",
    "Neo.TransientError.Transaction.ConstraintsChanged",
)
_CONTENTION_ATTEMPTS = 12
_OUT_OF_MEMORY = "Neo.TransientError.General.MemoryPoolOutOfMemoryError"
_TRANSACTION_LIMIT = "db.memory.transaction.max"
_DOWN = "Neo4j is not available. Try again shortly; `catalog status` shows the services."
# Neo4j has no status code for a full disk. It passes on the system's words.
_NO_ROOM = ("No space left on device", "Disk quota exceeded", "File too large")
# What it answers once it has failed to write its log, until it is restarted.
_CANNOT_WRITE = (
    "Neo.DatabaseError.Transaction.TransactionLogError",
    "Neo.DatabaseError.Transaction.TransactionCommitFailed",
    "Neo.DatabaseError.Transaction.TransactionStartFailed",
    "Neo.ClientError.General.WriteOnReadOnlyAccessDatabase",
    "Neo.ClientError.General.ForbiddenOnReadOnlyDatabase",
)

logger = logging.getLogger(__name__)


class NoSuchDatabase(CatalogError):
    """Neo4j answers, and lacks the database. Unlike an outage, waiting does not help."""

    status = Unavailable.status
    code = Unavailable.code


class Reads(Protocol):
    """A `Database` or a `Transaction`."""

    def read(self, query: str, /, **parameters: Any) -> list[Record]: ...


class Transaction:
    """An open write transaction."""

    def __init__(self, transaction: neo4j.Transaction) -> None:
        self._transaction = transaction

    def run(self, query: str, /, **parameters: Any) -> list[Record]:
        return _rows(self._transaction.run(query, parameters))

    read = write = run


class Database:
    """A pool of connections, safe to share between threads. It connects on first use."""

    def __init__(self, connection: ConnectionSettings, settings: StoreSettings) -> None:
        if not connection.neo4j_url:
            raise InvalidInput("No Neo4j is set. Run `catalog up`, or set CATALOG_NEO4J_URL.")
        self._timeout = settings.connect_timeout_seconds
        self._name = connection.neo4j_database
        self.disk = None
        if folder := connection.neo4j_data_dir:
            self.disk = Disk("Neo4j", Path(folder).absolute(), settings.min_free_bytes)
        # In a cluster, a read may go to a member that has not yet seen this process's last write.
        self._is_routed = connection.neo4j_url.startswith("neo4j")
        self._bookmarks = neo4j.GraphDatabase.bookmark_manager()
        self._silent = False
        self._probing = threading.Lock()
        try:
            self.driver = neo4j.GraphDatabase.driver(
                connection.neo4j_url,
                auth=(connection.neo4j_user, connection.neo4j_password.get_secret_value()),
                connection_timeout=settings.connect_timeout_seconds,
                connection_acquisition_timeout=2 * settings.connect_timeout_seconds,
                max_connection_pool_size=settings.neo4j_connections,
                notifications_min_severity="OFF",
                telemetry_disabled=True,
            )
        except (exceptions.ConfigurationError, ValueError) as error:
            raise InvalidInput(f"CATALOG_NEO4J_URL is not a Bolt address: {error}") from None

    def read(self, query: str, /, **parameters: Any) -> list[Record]:
        """Run one reading statement, in one round trip."""
        with self._attempt() as is_early:
            try:
                return self._read(query, parameters)
            except (*_DISCONNECTED, exceptions.TransientError) as error:
                # A pooled connection may date from before a restart of the server.
                if not is_early() or getattr(error, "code", None) == _OUT_OF_MEMORY:
                    raise
                return self._read(query, parameters)
            except exceptions.ClientError as error:
                # Readers take no locks, so a node can be deleted under one.
                if error.code != "Neo.ClientError.Statement.EntityNotFound":
                    raise
                return self._read(query, parameters)

    def write(self, query: str, /, **parameters: Any) -> list[Record]:
        """Run one statement in a transaction of its own."""
        return self.transaction(lambda tx: tx.run(query, **parameters))

    def transaction(self, work: Callable[[Transaction], T]) -> T:
        """Commit all that `work` does, or nothing. After a deadlock, `work` is called again."""
        reconnected = False

        def before_retry(error: Exception) -> None:
            nonlocal reconnected
            if isinstance(error, exceptions.TransientError):
                if error.code not in _CONTENDED:
                    raise error
            # An incomplete commit may have been applied, so it must not run again.
            elif reconnected or not is_early() or isinstance(error, exceptions.IncompleteCommit):
                raise error
            else:
                reconnected = True

        with self._attempt() as is_early:
            try:
                return retry(
                    lambda: self._transaction(work),
                    (*_DISCONNECTED, exceptions.TransientError),
                    attempts=_CONTENTION_ATTEMPTS,
                    before_retry=before_retry,
                )
            except exceptions.TransientError as error:
                if error.code not in _CONTENDED:
                    raise
        raise Busy("Too many changes are competing for the same records. Try again.")

    def catch_up(self) -> None:
        """In a cluster, make this process's next reads wait for what others have committed."""
        if self._is_routed:
            self.write("RETURN 1")

    def session(self, mode: str = neo4j.WRITE_ACCESS) -> neo4j.Session:
        bookmarks = self._bookmarks if self._is_routed else None
        return self.driver.session(
            database=self._name, default_access_mode=mode, bookmark_manager=bookmarks
        )

    def close(self) -> None:
        self.driver.close()

    @contextmanager
    def _attempt(self) -> Iterator[Callable[[], bool]]:
        """Yield a test of whether a failure came early, rather than after a timeout."""
        if self._silent:
            self._probe()
        deadline = time.monotonic() + self._timeout
        with outages():
            try:
                yield lambda: time.monotonic() < deadline
            except exceptions.DriverError:
                if time.monotonic() >= deadline:
                    self._silent = True
                raise
            except exceptions.Neo4jError as error:
                if "Bookmark" in (error.code or ""):  # The database went back to an earlier state.
                    self._bookmarks = neo4j.GraphDatabase.bookmark_manager()
                elif (error.code or "").endswith("DatabaseNotFound"):
                    self._require_database()
                raise

    def _require_database(self) -> None:
        """A server that is starting or stopping also says that the database is not found."""
        with self.driver.session(database="system") as session:
            listed = session.run("SHOW DATABASES YIELD name WHERE name <> 'system' RETURN name")
            names = sorted(set(listed.value()))
        if self._name.lower() not in names:
            raise NoSuchDatabase(
                f"Neo4j has no database {self._name!r}. Create it, or set CATALOG_NEO4J_DATABASE "
                f"to one that it has: {', '.join(names)}."
            )

    def _probe(self) -> None:
        """Let one thread wait for a server that has stopped answering, and refuse the others."""
        if not self._probing.acquire(timeout=self._timeout / 3):
            raise Unavailable(_DOWN)
        try:
            if self._silent:
                with outages():
                    self._read("RETURN 1", {})
                self._silent = False
        finally:
            self._probing.release()

    def _read(self, query: str, parameters: dict[str, Any]) -> list[Record]:
        with self.session(neo4j.READ_ACCESS) as session:
            return _rows(session.run(query, parameters))

    def _transaction(self, work: Callable[[Transaction], T]) -> T:
        with self.session() as session, session.begin_transaction() as tx:
            return work(Transaction(tx))


@contextmanager
def outages() -> Iterator[None]:
    """Turn each way in which Neo4j can be out of reach into `Unavailable`."""
    try:
        yield
    except exceptions.AuthError:
        raise Unavailable(
            "Neo4j refused the catalog's password. Check CATALOG_NEO4J_USER and "
            "CATALOG_NEO4J_PASSWORD."
        ) from None
    except (exceptions.DriverError, exceptions.Neo4jError, ConnectionError) as error:
        if getattr(error, "code", None) == _OUT_OF_MEMORY:
            if _TRANSACTION_LIMIT not in str(error):
                raise Busy("Other queries are using all of Neo4j's memory. Try again.") from error
            # Neo4j calls this transient, but the same work would pass the limit again.
            raise TooLarge(
                f"This needs more memory than Neo4j gives one transaction. Raise its "
                f"{_TRANSACTION_LIMIT}, or to write a graph lower CATALOG_GRAPH_BATCH_ELEMENTS."
            ) from error
        if _cannot_write(error):
            logger.error("Neo4j cannot write", extra={"reason": str(error)})
            if any(words in str(error) for words in _NO_ROOM):
                raise DiskFull(f"The disk of Neo4j is full. {RESUMES}") from error
            raise Unavailable(
                "Neo4j cannot write, most often because its disk is or was full. Free some space. "
                "Neo4j then needs a restart, which `catalog up` gives its own."
            ) from error
        if not _is_outage(error):
            raise
        logger.debug("Neo4j is unavailable: %s", error)
        raise Unavailable(_DOWN) from error


def _cannot_write(error: Exception) -> bool:
    # Only a database error is searched for words: a client error can quote a user's query.
    return getattr(error, "code", None) in _CANNOT_WRITE or (
        isinstance(error, exceptions.DatabaseError)
        and any(words in str(error) for words in (*_NO_ROOM, "needs to be restarted"))
    )


def _is_outage(error: Exception) -> bool:
    if isinstance(error, (*_DISCONNECTED, exceptions.TransientError)):
        return True
    if isinstance(error, exceptions.Neo4jError):
        # What a server that is starting or stopping says.
        endings = ("DatabaseNotFound", "Terminated", "LockClientStopped", "InvalidBookmark")
        return (error.code or "").endswith(endings)
    return type(error).__name__ == "ConnectionAcquisitionTimeoutError"  # New in driver 6.


def _rows(result: neo4j.Result) -> list[Record]:
    keys = result.keys()
    return [dict(zip(keys, record, strict=True)) for record in result]
