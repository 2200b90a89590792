"""Finds the services that run but need a restart, from a thread, so that no probe delays a stop."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from catalog.errors import CatalogError
from catalog.settings.stack import StackSettings
from catalog.stack import health, processes
from catalog.stack.databases import has_room
from catalog.stack.state import ProcessId, State

_MAX_INTERVAL_SECONDS = 5.0


class LivenessMonitor:
    """Kills such a service. The supervisor then restarts it, like any other that has died."""

    def __init__(
        self, home: Path, state: State, settings: StackSettings, report: Callable[[str], None]
    ) -> None:
        self._home, self._state, self._settings, self._report = home, state, settings, report
        # By start time and pid, so that a restarted service begins afresh.
        self._failing_since: dict[str, float] = {}
        self._has_answered = {str(identity) for identity in state["services"].values()}

    def start(self) -> None:
        threading.Thread(target=self._run, name="liveness", daemon=True).start()

    def _run(self) -> None:
        while self._state["phase"] == "running":
            time.sleep(min(self._settings.stack_hang_seconds / 4, _MAX_INTERVAL_SECONDS))
            for name, identity in list(self._state["services"].items()):
                with suppress(CatalogError, OSError):
                    if identity and processes.find(identity):
                        self._check(name, identity)

    def _check(self, name: str, identity: ProcessId) -> None:
        reason = self._restart_reason(name, str(identity))
        if reason and self._state["phase"] == "running":
            self._report(f"{name} {reason}; killing it")
            processes.kill(identity)

    def _restart_reason(self, name: str, key: str) -> str | None:
        fault = health.liveness_fault(name, self._state)
        if name == "neo4j":
            if fault and health.NEEDS_RESTART in fault:
                return "failed to write, and asks for a restart"
            # It turns read-only when it cannot allocate a log. Until there is room, reads go on.
            if not fault and health.neo4j_is_read_only(self._state) and has_room(self._home):
                return "turned read-only on a full disk, which has room again"
        if not fault:
            self._failing_since.pop(key, None)
            self._has_answered.add(key)
            return None
        seconds = time.monotonic() - self._failing_since.setdefault(key, time.monotonic())
        limit = self._settings.stack_hang_seconds
        starting = key not in self._has_answered
        if starting and not (name == "neo4j" and health.neo4j_failed_to_open(self._state)):
            limit = max(limit, self._settings.stack_start_seconds)
        return f"has not answered for {seconds:.0f} s ({fault})" if seconds >= limit else None
