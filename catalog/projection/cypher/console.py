"""Runs raw Cypher under limits on time, memory and concurrency."""

import logging
import subprocess
import sys
import threading
import time
import uuid
from contextlib import suppress
from multiprocessing import Pipe
from typing import Any

import msgspec
import psutil

from catalog import errors
from catalog.errors import Busy, CatalogError, InvalidInput, TooLarge, Unavailable
from catalog.projection.cypher import reader
from catalog.projection.cypher.reader import Login, Reply, Task
from catalog.settings.connections import ConnectionSettings
from catalog.settings.queries import CypherSettings
from catalog.storage.database import Reads

logger = logging.getLogger(__name__)

_WATCH_SECONDS = 0.05
_START_SECONDS = 120
_ERRORS = {
    kind.code: kind
    for kind in vars(errors).values()
    if isinstance(kind, type) and issubclass(kind, CatalogError)
}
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
        self._login = Login(
            connection.neo4j_url,
            connection.neo4j_user,
            connection.neo4j_password.get_secret_value(),
            connection.neo4j_database,
        )
        self._slots = threading.Semaphore(settings.cypher_concurrency)
        self._queue = threading.Semaphore(settings.cypher_queue)
        self._idle: list[_Reader] = []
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
        task = Task(uuid.uuid4().hex, query, parameters, run, *limits)
        try:
            message = msgspec.json.encode(task)
        except (UnicodeError, OverflowError) as error:
            raise InvalidInput(f"The query or a parameter cannot be sent: {error}.") from None

        self._take_slot()
        try:
            process = self._reader()
            reply = process.ask(message, settings.cypher_seconds, settings.cypher_memory_bytes)
        except BaseException:
            threading.Thread(target=self._release_once_over, args=(task.id,), daemon=True).start()
            raise
        self._idle.append(process)
        self._slots.release()
        if reply.error is not None:
            code, detail = reply.error
            raise _ERRORS[code](detail)
        return bytes(reply.result)

    def _take_slot(self) -> None:
        if self._slots.acquire(blocking=False):
            return
        # Each waiting query holds one of the API's threads, so only a few may wait.
        if self._queue.acquire(blocking=False):
            try:
                if self._slots.acquire(timeout=self._settings.cypher_wait_seconds):
                    return
            finally:
                self._queue.release()
        raise Busy(
            f"{self._settings.cypher_concurrency} raw queries are running already "
            "(CATALOG_CYPHER_CONCURRENCY). Try again shortly."
        )

    def _reader(self) -> "_Reader":
        with suppress(IndexError):
            while not (process := self._idle.pop()).is_alive():
                process.kill()
            return process
        return _Reader(self._login, self._settings.cypher_memory_bytes)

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


class _Reader:
    """A child process. It is killed whenever `ask` raises."""

    def __init__(self, login: Login, memory: int) -> None:
        self._pipe, theirs = Pipe()
        with theirs:
            self._process = psutil.Popen(
                [sys.executable, "-P", "-m", reader.__name__, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
            )
        self.ask(msgspec.json.encode(login), _START_SECONDS, memory)

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def kill(self) -> None:
        with suppress(psutil.NoSuchProcess):
            self._process.kill()
        self._process.wait()
        self._pipe.close()

    def ask(self, message: bytes, seconds: float, memory: int) -> Reply:
        deadline = time.monotonic() + seconds
        try:
            self._pipe.send_bytes(message)
            while not self._pipe.poll(_WATCH_SECONDS):
                if time.monotonic() > deadline:
                    raise reader.timed_out(seconds)
                if self._process.memory_info().rss > memory:
                    raise TooLarge(
                        f"One row of the result needs more than {memory:,} bytes of memory "
                        "(CATALOG_CYPHER_MEMORY_BYTES). Return more rows, with less in each."
                    )
            return msgspec.json.decode(self._pipe.recv_bytes(), type=Reply)
        except BaseException as error:
            self.kill()
            if isinstance(error, EOFError | OSError | psutil.Error):
                raise Unavailable(
                    "The process that ran the query ended early. The API's log says why."
                ) from error
            raise
