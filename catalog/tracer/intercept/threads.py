"""Follows a trace into the threads that the model starts, and the tasks that it gives to pools."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

from catalog.tracer.intercept.modes import observing
from catalog.tracer.recorder import ThreadRecorder, current
from catalog.tracer.shared_context import SharedContext


@SharedContext
@contextmanager
def following_threads() -> Iterator[None]:
    start, submit = threading.Thread.start, ThreadPoolExecutor.submit

    def traced_start(thread: threading.Thread) -> None:
        recorder = current.recorder
        if recorder is not None and not recorder.paused:
            run = _observed(recorder, thread.run)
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
        recorder = current.recorder
        if recorder is None or recorder.paused:
            return submit(pool, work, *args, **kwargs)
        # The task is followed and not the pool's threads, which may be older and serve others too.
        with recorder.pause():
            return submit(pool, _observed(recorder, work), *args, **kwargs)

    with ExitStack() as stack:
        for owner, name, plain, traced in (
            (threading.Thread, "start", start, traced_start),
            (ThreadPoolExecutor, "submit", submit, traced_submit),
        ):
            setattr(owner, name, traced)
            stack.callback(setattr, owner, name, plain)
        yield


def _observed(parent: ThreadRecorder, work: Callable[..., Any]) -> Callable[..., Any]:
    """Return `work` made ready to be recorded on another thread."""
    if parent.state.is_closed:
        return work
    recorder = parent.fork()

    def run(*args: Any, **kwargs: Any) -> Any:
        with observing(recorder):
            return work(*args, **kwargs)

    return run
