"""Bounded work outside the API's own process: a fixed number of slots, and a watched child."""

import gc
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import psutil

from catalog.errors import Busy, CatalogError, TimedOut, TooLarge, Unavailable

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
    """What one task may use, and the message for passing each limit."""

    seconds: float
    memory_bytes: int
    too_slow: str
    too_large: str


class Outcome(NamedTuple):
    value: Any = None
    error: Exception | None = None

    def result(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.value


class Child:
    """A process that calls `prepare` once, and passes what that returns to each task.

    Both are pickled, so each is a module's function, or a `partial` of one.
    """

    def __init__(self, prepare: Callable[[], Any]) -> None:
        self._pipe, theirs = Pipe()
        with theirs:
            self._process = psutil.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
            )
            self._pipe.send(prepare)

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

    def ask(self, task: Callable[[Any], Any], limits: Limits) -> Outcome:
        """Return what the task returned or raised. If this itself raises, the process is gone."""
        deadline = time.monotonic() + limits.seconds
        try:
            self._pipe.send(task)
            while not self._pipe.poll(_WATCH_SECONDS):
                if time.monotonic() > deadline:
                    raise TimedOut(limits.too_slow)
                if self.is_larger_than(limits.memory_bytes):
                    raise TooLarge(limits.too_large)
            return Outcome(*self._pipe.recv())
        except BaseException as error:
            self.kill()
            if isinstance(error, EOFError | OSError | psutil.Error):
                raise Unavailable(
                    "The process that ran the query ended early. The API's log says why."
                ) from error
            raise


def _serve(pipe: Connection) -> None:
    prepared = pipe.recv()()
    while True:
        task = pipe.recv()
        # Collections would walk a whole graph again and again as the result grows.
        gc.disable()
        try:
            outcome = Outcome(task(prepared))
        except CatalogError as error:
            outcome = Outcome(error=error)
        except Exception:
            outcome = Outcome(error=RuntimeError(traceback.format_exc()))
        pipe.send(tuple(outcome))
        del task, outcome
        gc.enable()


if __name__ == "__main__":
    # The API decides when this ends, also after Ctrl-C in its terminal.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with suppress(EOFError, ConnectionError):
        _serve(Connection(int(sys.argv[1])))
