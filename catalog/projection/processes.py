"""Bounded work outside the API's own process: a fixed number of slots, and a watched child."""

import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import NamedTuple

import psutil

from catalog.errors import Busy, CatalogError, Unavailable

_WATCH_SECONDS = 0.05


class Slots:
    """Each waiting request holds one of the API's threads, so only `queue` of them may wait."""

    def __init__(self, count: int, queue: int, wait_seconds: float, refusal: str) -> None:
        self._slots = threading.Semaphore(count)
        self._queue = threading.Semaphore(queue)
        self._wait_seconds = wait_seconds
        self._refusal = refusal

    def acquire(self) -> None:
        if self._slots.acquire(blocking=False):
            return
        if self._queue.acquire(blocking=False):
            try:
                if self._slots.acquire(timeout=self._wait_seconds):
                    return
            finally:
                self._queue.release()
        raise Busy(self._refusal)

    def release(self) -> None:
        self._slots.release()


class Limits(NamedTuple):
    seconds: float
    memory_bytes: int
    too_slow: Callable[[], CatalogError]
    too_large: Callable[[], CatalogError]


class Child:
    """A process that runs a module, which calls `serve_parent`. It is killed if `ask` raises."""

    def __init__(self, module: str) -> None:
        self._pipe, theirs = Pipe()
        with theirs:
            self._process = psutil.Popen(
                [sys.executable, "-P", "-m", module, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
            )

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def is_larger_than(self, memory_bytes: int) -> bool:
        with suppress(psutil.Error):
            return self._process.memory_info().rss > memory_bytes
        return False

    def kill(self) -> None:
        with suppress(psutil.NoSuchProcess):
            self._process.kill()
        self._process.wait()
        self._pipe.close()

    def ask(self, message: bytes, limits: Limits) -> bytes:
        deadline = time.monotonic() + limits.seconds
        try:
            self._pipe.send_bytes(message)
            while not self._pipe.poll(_WATCH_SECONDS):
                if time.monotonic() > deadline:
                    raise limits.too_slow()
                if self.is_larger_than(limits.memory_bytes):
                    raise limits.too_large()
            return self._pipe.recv_bytes()
        except BaseException as error:
            self.kill()
            if isinstance(error, EOFError | OSError | psutil.Error):
                raise Unavailable(
                    "The process that ran the query ended early. The API's log says why."
                ) from error
            raise


def serve_parent(serve: Callable[[Connection], None]) -> None:
    """Run in a Child until its parent closes the pipe or dies."""
    # The API decides when this ends, also after Ctrl-C in its terminal.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with suppress(EOFError, ConnectionError):
        serve(Connection(int(sys.argv[1])))
