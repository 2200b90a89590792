"""The state file of a running stack. The client reads it, so this imports little."""

import json
import os
from pathlib import Path
from typing import Literal, NotRequired, TypedDict, cast

from catalog.errors import Conflict
from catalog.home import catalog_home

_FORMAT = 1


class ProcessId(TypedDict):
    """A pid, and what tells its process from a later one that is given the same pid."""

    pid: int
    birth: str


class State(TypedDict):
    """The contents of `CATALOG_HOME/stack.json`, which exists until the stack has stopped."""

    phase: Literal["starting", "running", "stopping"]
    host: str
    url: str | None
    connections: dict[str, str]
    supervisor: ProcessId
    services: dict[str, ProcessId | None]
    # Only the databases, started for a maintenance command such as `restore`.
    temporary: NotRequired[bool]


def write_private(path: Path, text: str) -> None:
    """Replace a file in one step with one that only its owner can read."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    with os.fdopen(descriptor, "w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        os.fsync(descriptor)
    draft.replace(path)


def read_state(home: Path) -> State | None:
    """Return the state of the last stack in `home`. Its processes may have died since."""
    try:
        stored = json.loads((home / "stack.json").read_bytes())
        stored_format = stored.pop("format")
    except (OSError, ValueError, KeyError, AttributeError, TypeError):
        return None
    if stored_format != _FORMAT:
        raise Conflict(f"Another release of torch-catalog runs the stack in {home}. Use that one.")
    return cast(State, stored)


def write_state(home: Path, state: State) -> None:
    write_private(home / "stack.json", json.dumps({"format": _FORMAT, **state}, indent=2))


def clear_state(home: Path) -> None:
    (home / "stack.json").unlink(missing_ok=True)


def local_url(home: Path | None = None) -> str | None:
    """Return the address of the local stack's API, or None when no stack is up."""
    state = read_state(home or catalog_home())
    return state["url"] if state else None


def local_token(home: Path | None = None) -> str | None:
    """Return the local admin token, or None before the first `catalog up`."""
    try:
        return ((home or catalog_home()) / "token").read_text(encoding="utf-8").strip() or None
    except (OSError, ValueError):
        return None


def connection_env(home: Path | None = None) -> dict[str, str]:
    """Return the `CATALOG_*` variables that reach the local stack's stores, if it is up."""
    state = read_state(home or catalog_home())
    return state["connections"] if state else {}
