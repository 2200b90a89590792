"""Runs work on whole graph documents in child processes, so that it stalls no other request.

A thread would not do: it holds the interpreter's lock, and its memory cannot be limited.
"""

import os
import threading
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from typing import Any, TypeVar, cast

from catalog.logs import configure_logging
from catalog.projection.documents import load_graph
from catalog.projection.processes import Child, Limits, Slots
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
            f"This took more than {settings.document_seconds:g} s "
            f"(CATALOG_DOCUMENT_SECONDS). {advice}",
            f"This needs more than {settings.document_memory_bytes:,} bytes of memory "
            f"(CATALOG_DOCUMENT_MEMORY_BYTES). {advice}",
        )
        smaller = "Publish a smaller graph, such as one of fewer steps."
        self._write_limits = Limits(
            settings.publish_seconds,
            settings.publish_memory_bytes,
            f"Storing this took more than {settings.publish_seconds:g} s "
            f"(CATALOG_PUBLISH_SECONDS). {smaller}",
            f"Storing this needs more than {settings.publish_memory_bytes:,} bytes of memory "
            f"(CATALOG_PUBLISH_MEMORY_BYTES). {smaller}",
        )
        # Each idle process, with the graphs that it last worked on.
        self._idle: dict[Child, Sequence[str]] = {}
        self._lock = threading.Lock()

    def run(self, work: Callable[..., T], graphs: Sequence[str], *args: Any, **named: Any) -> T:
        """Call a module's function with the `Graph` of each id, and then the other arguments."""
        self._slots.acquire()
        try:
            task = partial(_on_graphs, work, graphs, args, named)
            return cast(T, self._ask(self._limits, task, graphs))
        finally:
            self._slots.release()

    def write(self, work: Callable[..., T], *args: Any) -> T:
        """Call a module's function with the `Store`, and then the other arguments.

        A write takes no reader's slot, so the caller bounds how many run at once.
        """
        return cast(T, self._ask(self._write_limits, partial(_on_store, work, args), ()))

    def _ask(self, limits: Limits, task: Callable[[Store], Any], graphs: Sequence[str]) -> Any:
        child = self._child_for(graphs)
        outcome = child.ask(task, limits)
        if child.is_larger_than(self._limits.memory_bytes):  # It would fail the next reader.
            child.kill()
        else:
            with self._lock:
                self._idle[child] = graphs
        return outcome.result()

    def start(self) -> None:
        """Start one process ahead of the first request. Others start when they are needed."""
        with self._lock:
            self._idle[Child(_open_store)] = ()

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
        return Child(_open_store)


def _on_graphs(
    work: Callable[..., T], graphs: Sequence[str], args: Any, named: Any, store: Store
) -> T:
    return work(*(load_graph(store, graph) for graph in graphs), *args, **named)


def _on_store(work: Callable[..., T], args: Any, store: Store) -> T:
    return work(store, *args)


def _open_store() -> Store:
    configure_logging("api")
    import_module("catalog.projection.from_document")
    os.nice(_NICENESS)
    return Store.open()
