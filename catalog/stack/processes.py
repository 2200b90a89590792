"""Finding and stopping processes that an earlier command started, never one that took their pid."""

import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from catalog.stack.state import ProcessId

_KILL_SECONDS = 30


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
