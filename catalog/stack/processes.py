"""Starting a service's process, and finding or stopping it later, never one that took its pid."""

import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from catalog.stack.state import ProcessId

_MAX_RESTART_DELAY = 10.0
_STABLE_SECONDS = 30.0
_KILL_SECONDS = 30


def log_path(home: Path, name: str) -> Path:
    return home / "logs" / f"{name}.log"


@dataclass
class Service:
    """A program that runs in a session of its own, so that Ctrl-C reaches only the supervisor."""

    name: str
    home: Path
    command: list[str]
    env: dict[str, str] = field(default_factory=dict)
    prepare: Callable[[], object] = lambda: None
    # The stack goes on without an optional service that cannot start.
    optional: bool = False
    identity: ProcessId | None = None
    _process: subprocess.Popen[bytes] | None = None
    _started: float = 0.0
    _delay: float = 0.0

    @property
    def log(self) -> Path:
        return log_path(self.home, self.name)

    def start(self) -> None:
        self._started = time.monotonic()
        self.prepare()
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(
                self.command,
                cwd=self.home,
                env={**os.environ, **self.env},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.identity = identify(self._process.pid)

    def poll_exit(self) -> str | None:
        """Return how the program ended, once, and kill what it left behind; else None."""
        if self._process is None or (status := self._process.poll()) is None:
            return None
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process = None
        return f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"

    def restart_delay(self) -> float:
        """Return how long to wait before a restart: longer after each quick exit."""
        unstable = time.monotonic() - self._started < _STABLE_SECONDS
        self._delay = min(2 * self._delay + 0.25, _MAX_RESTART_DELAY) if unstable else 0.0
        return self._delay

    def log_tail(self, lines: int = 12) -> str:
        """Return the end of the log, without Java's stack frames, for an error message."""
        text = self.log.read_bytes()[-20_000:].decode(errors="replace")
        kept = [line for line in text.splitlines() if line.strip() and line[0] != "\t"]
        return f"The end of {self.log}:\n" + "\n".join(f"  {line[:800]}" for line in kept[-lines:])

    def rotate_log(self, limit: int) -> None:
        """Move a long log's text aside. The program appends, so it goes on at the new end."""
        with suppress(OSError):
            if self.log.stat().st_size > limit:
                shutil.copyfile(self.log, self.log.with_suffix(".log.1"))
                os.truncate(self.log, 0)


def identify(pid: int) -> ProcessId:
    """Return the identity of the process that has `pid` now."""
    return {"pid": pid, "birth": _start_time(pid)}


def find(identity: ProcessId | None) -> psutil.Process | None:
    """Return the process if it still runs."""
    if identity is not None:
        with suppress(psutil.Error, OSError):
            process = psutil.Process(identity["pid"])
            if _start_time(process.pid) == identity["birth"] and _runs(process):
                return process
    return None


def listens(identity: ProcessId | None) -> bool:
    """Return whether the process has a TCP port open to connections."""
    if process := find(identity):
        with suppress(psutil.NoSuchProcess):
            return any(c.status == psutil.CONN_LISTEN for c in process.net_connections("tcp"))
    return False


def stop(identities: Iterable[ProcessId | None], seconds: float) -> None:
    """Ask processes to end, then kill those left after `seconds`, and what they had started."""
    leaders = [process for process in map(find, identities) if process]
    everyone = list(leaders)
    for process in leaders:
        with suppress(psutil.NoSuchProcess):
            everyone += process.children(recursive=True)
            process.terminate()
            process.resume()  # a suspended process would not see the request
    _wait(leaders, seconds)
    for process in everyone:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    _wait(everyone, _KILL_SECONDS)


def kill(identity: ProcessId | None) -> None:
    """Send SIGKILL, with no chance to clean up."""
    if process := find(identity):
        with suppress(psutil.NoSuchProcess):
            process.kill()


def _start_time(pid: int) -> str:
    if sys.platform != "linux":
        return str(psutil.Process(pid).create_time())
    # psutil's time of creation moves when the clock is set. Ticks since this boot do not.
    ticks = int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[19])
    return f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()}:{ticks}"


def _runs(process: psutil.Process) -> bool:
    """A zombie has ended, once its threads have: in a container, nobody may ever collect it."""
    try:
        return process.is_running() and (
            process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
        )
    except psutil.NoSuchProcess:
        return False


def _wait(processes: list[psutil.Process], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while any(map(_runs, processes)) and time.monotonic() < deadline:
        time.sleep(0.05)
