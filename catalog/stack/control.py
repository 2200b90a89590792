"""Starting and stopping the stack of a home, under file locks that end with their holder."""

import errno
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from catalog.errors import CatalogError, DiskFull, InvalidInput, Unavailable
from catalog.settings.stack import StackSettings
from catalog.stack import processes
from catalog.stack.cache import say
from catalog.stack.databases import has_room
from catalog.stack.processes import log_path
from catalog.stack.state import State, clear_state, read_state

DATABASES = ("neo4j", "redis")
STARTED, ALREADY_RUNNING = "started", "already running"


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


def detach(
    home: Path,
    host: str | None,
    port: int | None,
    settings: Mapping[str, str] = {},
    *,
    temporary: bool = False,
) -> bool:
    """Run the stack in the background, and return once it answers; False if it already ran."""
    command = [sys.executable, "-P", "-m", "catalog.stack", str(home), host or "", str(port or 0)]
    if temporary:
        command.append("temporary")
    # The child prints its progress on our stderr, and the outcome on its stdout.
    child = subprocess.Popen(
        command,
        env={**os.environ, **settings},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        start_new_session=True,
    )
    assert child.stdout is not None
    with child.stdout as pipe:
        try:
            outcome = pipe.read().decode(errors="replace")
        except KeyboardInterrupt:
            child.terminate()
            child.wait()
            raise
    if outcome == STARTED:
        child.returncode = 0  # Silences the warning that it is still running.
        return True
    child.wait()
    if outcome == ALREADY_RUNNING:
        return False
    raise Unavailable(outcome or f"The stack did not start. See {log_path(home, '*')}")


def stop(home: Path) -> bool:
    """Stop the stack, or what a crash left of it. Return whether anything ran."""
    state = read_state(home)
    if state is None:
        return False
    ran = any(map(processes.find, [state["supervisor"], *state["services"].values()]))
    # The supervisor waits once for the applications, and once for the databases.
    processes.stop([state["supervisor"]], 2 * StackSettings.load().stack_stop_seconds + 5)
    with try_lock(home):
        return ran


@contextmanager
def maintenance(home: Path) -> Iterator[None]:
    """Keep a temporary stack up for a command such as `restore`. The last such command stops it."""
    try:
        with maintenance_lock(home, exclusive=False):
            yield
    finally:
        stop_temporary(home, wait=False)


def stop_temporary(home: Path, *, wait: bool) -> None:
    """Stop a stack that was started for a maintenance command, once no such command runs."""
    if _is_temporary(home):
        with maintenance_lock(home, exclusive=True, wait=wait) as locked:
            if locked and _is_temporary(home):
                stop(home)


def _is_temporary(home: Path) -> bool:
    state = read_state(home)
    return bool(state and state.get("temporary"))
