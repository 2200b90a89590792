"""Starting and stopping the stack of a home."""

import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from catalog.errors import Unavailable
from catalog.settings.stack import StackSettings
from catalog.stack import processes
from catalog.stack.lock import maintenance_lock, try_lock
from catalog.stack.service import log_path
from catalog.stack.state import read_state

STARTED, ALREADY_RUNNING = "started", "already running"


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
