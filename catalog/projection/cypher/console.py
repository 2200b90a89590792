"""Runs raw Cypher under limits on time, memory and concurrency."""

import logging
import threading
import uuid
from contextlib import suppress
from functools import partial
from typing import Any, cast

import msgspec

from catalog.errors import InvalidInput, TooLarge, Unavailable
from catalog.projection.cypher import reader
from catalog.projection.processes import Child, Limits, Slots
from catalog.settings.connections import ConnectionSettings, StoreSettings
from catalog.settings.queries import CypherSettings
from catalog.storage.database import Database, Reads

logger = logging.getLogger(__name__)

_START_SECONDS = 120
_TERMINATE = f"""
SHOW TRANSACTIONS YIELD transactionId, metaData WHERE metaData.{reader.TAG} = $id
TERMINATE TRANSACTIONS transactionId YIELD message
RETURN message
"""


class Console:
    """Safe to share between threads. A query keeps its slot until Neo4j has let go of it."""

    def __init__(self, db: Reads, connection: ConnectionSettings, settings: CypherSettings) -> None:
        self._db = db
        self._settings = settings
        self._connect = partial(Database, connection, StoreSettings.load())
        self._slots = Slots(
            settings.cypher_concurrency,
            settings.cypher_queue,
            settings.cypher_wait_seconds,
            f"{settings.cypher_concurrency} raw queries are running already "
            "(CATALOG_CYPHER_CONCURRENCY). Try again shortly.",
        )
        self._idle: list[Child] = []
        self._closed = threading.Event()

    def run(self, query: str, parameters: dict[str, Any]) -> bytes:
        """Return the JSON of `{"columns", "rows", "truncated"}`."""
        return self._ask(query, parameters, run=True)

    def check(self, query: str, parameters: dict[str, Any]) -> None:
        """Raise InvalidQuery if `run` would refuse the query."""
        self._ask(query, parameters, run=False)

    def close(self) -> None:
        self._closed.set()
        while self._idle:
            self._idle.pop().kill()

    def _ask(self, query: str, parameters: dict[str, Any], *, run: bool) -> bytes:
        settings = self._settings
        if len(query) > settings.cypher_query_length:
            raise TooLarge(
                f"The query is longer than {settings.cypher_query_length:,} characters "
                "(CATALOG_CYPHER_QUERY_LENGTH). Pass long values as parameters."
            )
        limits = (settings.cypher_seconds, settings.cypher_rows, settings.cypher_bytes)
        task = reader.Task(uuid.uuid4().hex, query, parameters, run, *limits)
        try:
            message = msgspec.json.encode(task)
        except (UnicodeError, OverflowError) as error:
            raise InvalidInput(f"The query or a parameter cannot be sent: {error}.") from None

        self._slots.acquire()
        try:
            process = self._reader()
            outcome = process.ask(partial(reader.answer, message), self._limits(task.seconds))
        except BaseException:
            threading.Thread(target=self._release_once_over, args=(task.id,), daemon=True).start()
            raise
        self._idle.append(process)
        self._slots.release()
        return cast(bytes, outcome.result())

    def _reader(self) -> Child:
        with suppress(IndexError):
            while not (process := self._idle.pop()).is_alive():
                process.kill()
            return process
        process = Child(self._connect)
        # A task that does nothing, so that the start does not count as a query's time.
        process.ask(bool, self._limits(_START_SECONDS))
        return process

    def _limits(self, seconds: float) -> Limits:
        memory = self._settings.cypher_memory_bytes
        too_large = (
            f"One row of the result needs more than {memory:,} bytes of memory "
            "(CATALOG_CYPHER_MEMORY_BYTES). Return more rows, with less in each."
        )
        return Limits(seconds, memory, reader.too_slow(seconds), too_large)

    def _release_once_over(self, task: str) -> None:
        """Neo4j stops a query between rows only, so one long expression runs to its end."""
        try:
            while not self._closed.is_set():
                with suppress(Unavailable):
                    if not self._db.read(_TERMINATE, id=task):
                        return
                self._closed.wait(0.25)
        except Exception:
            logger.exception("could not tell whether a raw query has ended")
        finally:
            self._slots.release()
