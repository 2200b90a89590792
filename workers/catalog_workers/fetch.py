"""Downloads a source from a hub or registry in a child process, which a cancel or a stall kills."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from catalog.errors import CatalogError, TraceError
from catalog.settings.worker import WorkerSettings
from catalog.sources.kinds import KINDS
from catalog.sources.request import TraceRequest
from catalog_workers.forkserver import RunnerLost, Stopped
from catalog_workers.isolation.linux import Option, prctl

# Less than this is a library's retries and log lines, not a download.
_PROGRESS_BYTES = 64 * 1024


def fetch(
    request: TraceRequest, folder: Path, settings: WorkerSettings, should_stop: Callable[[], bool]
) -> None:
    """Raises TraceError or Stopped. Unlike our own services, a third party is not waited for."""
    arguments = json.dumps(
        [request.spec.kind, request.spec.location, str(folder), request.pretrained]
    )
    command = [sys.executable, "-P", "-m", __name__, arguments]
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, start_new_session=True
    ) as child:
        try:
            message = _wait(child, request.source, settings, should_stop)
        finally:
            child.kill()
    if message:
        raise TraceError(message.decode())
    if child.returncode:
        raise RunnerLost(f"The download ended with status {child.returncode}")


def _wait(
    child: subprocess.Popen[bytes],
    source: str,
    settings: WorkerSettings,
    should_stop: Callable[[], bool],
) -> bytes:
    transferred, since = 0, time.monotonic()
    while True:
        with suppress(subprocess.TimeoutExpired):
            return child.communicate(timeout=0.1)[0]
        if should_stop():
            raise Stopped
        now = _transferred(child.pid)
        if now is not None and now - transferred > _PROGRESS_BYTES:
            transferred, since = now, time.monotonic()
        # Where progress cannot be seen, the limit is on the whole download.
        setting = "job_seconds" if now is None else "fetch_stall_seconds"
        if time.monotonic() - since > (limit := getattr(settings, setting)):
            raise TraceError(
                f"The download of {source} timed out: its server gave no answer in {limit:g} s "
                f"(CATALOG_{setting.upper()}). Check the worker's network, and retry the job."
            )


def _transferred(pid: int) -> int | None:
    try:
        counters = psutil.Process(pid).io_counters()
    except (psutil.Error, AttributeError, NotImplementedError):  # macOS has none.
        return None
    return int(counters.read_chars + counters.write_chars)


def _main(kind: str, location: str, folder: str, weights: bool) -> None:
    prctl(Option.PARENT_DEATH_SIGNAL, signal.SIGKILL)
    result = os.dup(1)
    os.dup2(2, 1)  # What a library prints goes to the worker's log.
    download = KINDS[kind].fetch
    assert download
    try:
        download(location, Path(folder), weights=weights)
    except Exception as error:
        known = isinstance(error, CatalogError)
        cause = getattr(error, "strerror", None) or type(error).__name__
        message = str(error) if known else f"The download failed ({cause})."
        os.write(result, message.encode(errors="replace"))
        if not known:
            raise


if __name__ == "__main__":
    _main(*json.loads(sys.argv[1]))
