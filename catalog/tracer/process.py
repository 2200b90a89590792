"""What a trace must change for the whole process. The last trace to end puts it back."""

import gc
import random
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch.nn.modules.module import register_module_module_registration_hook

from catalog.tracer.lane import HERE
from catalog.tracer.wrappers import note_registration

# How many collections of the youngest objects pass between two of the next youngest.
_YOUNG_COLLECTIONS = 1000


class _Shared:
    """A context that is entered by its first user and left by its last."""

    def __init__(self, make: Callable[[], AbstractContextManager[None]]) -> None:
        self._make = make
        self._lock = threading.Lock()
        self._users = 0
        self._stack = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._stack.enter_context(self._make())
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._stack.close()


@_Shared
@contextmanager
def following_the_model() -> Iterator[None]:
    """Follow work into new threads and new modules, and run compiled code as it was written."""
    start, submit = threading.Thread.start, ThreadPoolExecutor.submit

    def traced_start(thread: threading.Thread) -> None:
        lane = HERE.lane
        if lane is not None and not lane.paused:
            run = lane.session.branch(lane, thread.run)
            previous = {name: value for name, value in vars(thread).items() if name == "run"}

            def run_once() -> None:
                del vars(thread)["run"]
                vars(thread).update(previous)
                run()

            vars(thread)["run"] = run_once
        start(thread)

    def traced_submit(
        pool: ThreadPoolExecutor, work: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> Future[Any]:
        lane = HERE.lane
        if lane is None or lane.paused:
            return submit(pool, work, *args, **kwargs)
        # The task is followed and not the pool's threads, which may be older and serve others too.
        with lane.pause():
            return submit(pool, lane.session.branch(lane, work), *args, **kwargs)

    with ExitStack() as stack:
        stack.enter_context(register_module_module_registration_hook(note_registration))
        if "torch._dynamo" in sys.modules:  # Else nothing is compiled, and loading it is slow.
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        for owner, name, plain, traced in (
            (threading.Thread, "start", start, traced_start),
            (ThreadPoolExecutor, "submit", submit, traced_submit),
        ):
            setattr(owner, name, traced)
            stack.callback(setattr, owner, name, plain)
        yield


@_Shared
@contextmanager
def same_random_state() -> Iterator[None]:
    """Put the generators of torch, numpy and Python back as they were."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    devices = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ()
    try:
        with torch.random.fork_rng(devices):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


@_Shared
@contextmanager
def fewer_collections() -> Iterator[None]:
    """Keep the log out of the collector's oldest generation, and free it at the end.

    Otherwise its growth sets off collections of the whole heap, and a long trace takes more than
    its share of time. Young objects are collected as often as ever.
    """
    youngest, middle, oldest = gc.get_threshold()
    gc.set_threshold(youngest, max(middle, _YOUNG_COLLECTIONS), oldest)
    try:
        yield
    finally:
        gc.set_threshold(youngest, middle, oldest)
        if gc.isenabled():
            gc.collect(1)
