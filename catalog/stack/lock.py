"""File locks on a home, which the system releases when their holder dies."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from catalog.errors import CatalogError, DiskFull, InvalidInput
from catalog.settings.stack import StackSettings
from catalog.stack import processes
from catalog.stack.cache import say
from catalog.stack.databases import has_room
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
        raise unusable_home(home, error) from None
    if not lock.is_locked:
        yield False
        return
    try:
        if state := read_state(home):
            if any(map(processes.find, state["services"].values())):
                say("Stopping services that a crashed stack left behind")
            stop_services(home, state, StackSettings.load().stack_stop_seconds)
        clear_state(home)
        yield True
    finally:
        lock.release()


@contextmanager
def maintenance_lock(home: Path, *, exclusive: bool, wait: bool = True) -> Iterator[bool]:
    """Yield whether the lock was taken. Maintenance commands share it while they run."""
    import fcntl

    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder = os.open(home, os.O_RDONLY)
    except OSError as error:
        raise unusable_home(home, error) from None
    mode, locked = fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH, True
    try:
        try:
            fcntl.flock(folder, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            if locked := wait:
                say(f"Waiting for another command, such as a backup, to finish in {home}")
                fcntl.flock(folder, mode)
        yield locked
    finally:
        os.close(folder)


def unusable_home(home: Path, error: OSError) -> CatalogError:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return DiskFull(f"The disk of {home} is full. Free some space, and run this again.")
    return InvalidInput(
        f"Cannot use {home}: {error.strerror}. Set CATALOG_HOME to a folder you can write to."
    )


def stop_services(home: Path, state: State, seconds: float) -> None:
    """Stop the databases last, so that the others can still record what they leave undone."""
    services = state["services"]
    processes.stop((services[name] for name in services if name not in DATABASES), seconds)
    if processes.find(services.get("neo4j")) and _is_unsafe_to_flush(home, state):
        processes.kill(services["neo4j"])
    processes.stop(map(services.get, DATABASES), seconds)


def _is_unsafe_to_flush(home: Path, state: State) -> bool:
    """After a failed write, a clean stop appends half a transaction to Neo4j's log. It then never
    starts again, while it does recover from SIGKILL."""
    from catalog.stack import health

    try:
        return not has_room(home) or health.NEEDS_RESTART in (health.fault("neo4j", state) or "")
    except (CatalogError, OSError):
        return False
