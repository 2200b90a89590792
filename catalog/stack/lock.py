"""One process at a time owns a home. It holds a lock, which no crash can leave behind."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from catalog.errors import InvalidInput
from catalog.settings.stack import StackSettings
from catalog.stack import processes
from catalog.stack.cache import say
from catalog.stack.state import State, clear_state, read_state

DATABASES = ("neo4j", "redis")


def lock_path(home: Path) -> Path:
    return home / "stack.lock"


@contextmanager
def try_lock(home: Path) -> Iterator[bool]:
    """Yield whether this process now owns `home`. If so, nothing of an earlier stack runs."""
    lock = FileLock(lock_path(home))
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        for private in ("logs", "neo4j"):  # the user may have made the home, open to all
            (home / private).mkdir(mode=0o700, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        pass
    except OSError as error:
        raise InvalidInput(
            f"Cannot use {home}: {error.strerror}. Set CATALOG_HOME to a folder you can write to."
        ) from None
    if not lock.is_locked:
        yield False
        return
    try:
        if state := read_state(home):
            if any(map(processes.find, state["services"].values())):
                say("Stopping services that a crashed stack left behind")
            stop_services(state, StackSettings.load().stack_stop_seconds)
        clear_state(home)
        yield True
    finally:
        lock.release()


def stop_services(state: State, seconds: float) -> None:
    """Stop the databases last, so that the others can still record what they leave undone."""
    services = state["services"]
    processes.stop((services[name] for name in services if name not in DATABASES), seconds)
    processes.stop(map(services.get, DATABASES), seconds)
