"""Starting and stopping the stack of a home."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from catalog.errors import Conflict, InvalidInput, Unavailable
from catalog.settings.stack import StackSettings
from catalog.stack import processes
from catalog.stack.lock import try_lock
from catalog.stack.service import log_path
from catalog.stack.state import State, read_state

STARTED, ALREADY_RUNNING = "started", "already running"


def serve(home: Path, host: str | None, port: int | None, on_ready: Callable[[], None]) -> bool:
    """Run the stack in this process until it is stopped. Return False if another process does."""
    if sys.platform == "win32":
        raise InvalidInput("Redis does not run on Windows. Run `catalog up` inside WSL.")
    while True:
        with try_lock(home) as owned:
            if owned:
                from catalog.stack.ports import LOOPBACK
                from catalog.stack.supervisor import Supervisor

                Supervisor(home, host or LOOPBACK, port).run(on_ready)
                return True
        state = read_state(home)
        if state and state["phase"] == "running" and processes.find(state["supervisor"]):
            _require_same_address(state, host, port)
            return False
        time.sleep(0.2)  # the owner is starting or stopping


def detach(
    home: Path, host: str | None, port: int | None, settings: Mapping[str, str] = {}
) -> bool:
    """Run the stack in the background, and return once it answers; False if it already ran."""
    command = [sys.executable, "-P", "-m", "catalog.stack", str(home), host or "", str(port or 0)]
    # The child shows its progress on our stderr, and tells the outcome on its stdout.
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
        child.returncode = 0  # it lives on, on purpose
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
    # The supervisor gives the applications their time, and then the databases theirs.
    processes.stop([state["supervisor"]], 2 * StackSettings.load().stack_stop_seconds + 5)
    with try_lock(home):
        return ran


def _require_same_address(state: State, host: str | None, port: int | None) -> None:
    url = state["url"] or ""
    if (host and host != state["host"]) or (port and not url.endswith(f":{port}")):
        raise Conflict(
            f"The stack already runs at {url}, bound to {state['host']}. "
            "Run `catalog down` first to move it."
        )
