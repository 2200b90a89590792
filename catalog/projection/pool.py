"""Runs work on whole graph documents in child processes, so that it stalls no other request.

A thread would not do: it holds the interpreter's lock, and its memory cannot be limited.
"""

import gc
import os
import pickle
import threading
import traceback
from collections.abc import Callable, Sequence
from importlib import import_module
from multiprocessing.connection import Connection
from typing import Any, TypeVar, cast

from catalog.errors import CatalogError, TimedOut, TooLarge
from catalog.projection.documents import load_graph
from catalog.projection.processes import Child, Limits, Slots, serve_parent
from catalog.settings.queries import DocumentSettings
from catalog.storage.store import Store

T = TypeVar("T")

# Quick questions come first when the cores are busy.
_NICENESS = 5


class DocumentPool:
    """Safe to share between threads. Each process keeps the graphs that it used last."""

    def __init__(self, settings: DocumentSettings) -> None:
        self._slots = Slots(
            settings.document_slots,
            settings.document_queue,
            settings.document_seconds,
            f"{settings.document_slots} exports, drawings or diffs are being made already "
            "(CATALOG_DOCUMENT_SLOTS). Try again shortly.",
        )
        advice = "Ask for less, or download the graph and ask it in memory."
        self._limits = Limits(
            settings.document_seconds,
            settings.document_memory_bytes,
            lambda: TimedOut(
                f"This took more than {settings.document_seconds:g} s "
                f"(CATALOG_DOCUMENT_SECONDS). {advice}"
            ),
            lambda: TooLarge(
                f"This needs more than {settings.document_memory_bytes:,} bytes of memory "
                f"(CATALOG_DOCUMENT_MEMORY_BYTES). {advice}"
            ),
        )
        # Each idle process, with the graphs that it last worked on.
        self._idle: dict[Child, Sequence[str]] = {}
        self._lock = threading.Lock()

    def run(self, work: Callable[..., T], graphs: Sequence[str], *args: Any, **named: Any) -> T:
        """Call a module's function with the `Graph` of each id, and then the other arguments."""
        message = pickle.dumps((work, graphs, args, named))
        self._slots.acquire()
        try:
            child = self._child_for(graphs)
            result, error = pickle.loads(child.ask(message, self._limits))
            with self._lock:
                self._idle[child] = graphs
        finally:
            self._slots.release()
        if error is not None:
            raise error
        return cast(T, result)

    def start(self) -> None:
        """Start one process ahead of the first request. Others start when they are needed."""
        with self._lock:
            self._idle[Child(__name__)] = ()

    def close(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.popitem()[0].kill()

    def _child_for(self, graphs: Sequence[str]) -> Child:
        with self._lock:
            while self._idle:
                child = max(reversed(self._idle), key=lambda each: self._idle[each] == graphs)
                del self._idle[child]
                if child.is_alive():
                    return child
                child.kill()
        return Child(__name__)


def _serve(pipe: Connection) -> None:
    import_module("catalog.projection.from_document")
    store = Store.open()
    os.nice(_NICENESS)
    while True:
        work, graphs, args, named = pickle.loads(pipe.recv_bytes())
        reply: tuple[Any, Exception | None]
        # Collections would walk the whole graph again and again as the result grows.
        gc.disable()
        try:
            reply = work(*(load_graph(store, graph) for graph in graphs), *args, **named), None
        except CatalogError as error:
            reply = None, error
        except Exception:
            reply = None, RuntimeError(traceback.format_exc())
        pipe.send_bytes(pickle.dumps(reply))
        del reply
        gc.enable()


if __name__ == "__main__":
    serve_parent(_serve)
