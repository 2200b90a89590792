"""What a runner needs and cannot get for itself: uploads, and files from a hub or registry.

A download runs in a child process, which a cancel or a stall kills.
"""

import json
import logging
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import psutil

from catalog.errors import CatalogError, NotFound, TraceError
from catalog.jobs import uploads
from catalog.redaction import mask
from catalog.settings.worker import UploadSettings, WorkerSettings
from catalog.sources.kinds import KINDS
from catalog.sources.request import TraceRequest
from catalog.storage.store import Store
from catalog_workers.forkserver import RunnerLost, Stopped
from catalog_workers.isolation.linux import Option, prctl

# Less than this is a library's retries and log lines, not a download.
_PROGRESS_BYTES = 64 * 1024

logger = logging.getLogger(__name__)


WEIGHTS_FILE = "weights"
_LOGGED = 8000


def stage_files(
    store: Store,
    request: TraceRequest,
    upload: str | None,
    parent: Path,
    fetch: Callable[[TraceRequest, Path], None],
) -> Path | None:
    """Put a job's files under `parent`, and return the folder where its source starts."""
    if request.weights:
        with _open(store, request.weights, is_model=True) as file:
            _copy(file, parent / WEIGHTS_FILE)
    folder, spec = parent / "files", request.spec
    if not (upload or spec.traits.fetch):
        return None
    folder.mkdir()
    if upload:
        with _open(store, upload, is_model=request.uploads_weights) as file:
            folder = _unpack(file, request, folder)
    if spec.traits.fetch:
        fetch(request, folder)
    return folder


@contextmanager
def _open(store: Store, digest: str, *, is_model: bool) -> Iterator[IO[bytes]]:
    try:
        file = store.files.open(digest)
    except NotFound:
        if is_model:
            raise NotFound(uploads.NOT_KEPT) from None
        raise
    with file:
        if is_model:  # Its copy may go to Neo4j's disk.
            store.temporary_disk().require_room(file.seek(0, os.SEEK_END))
            file.seek(0)
        yield file


def _unpack(file: IO[bytes], request: TraceRequest, folder: Path) -> Path:
    limits, spec = UploadSettings.load(), request.spec
    if uploads.kind_of(file, limits) != "zip":
        _copy(file, folder / uploads.inside_path(spec.location, limits))
        return folder
    unpacked = uploads.unpack(file, folder, limits, is_model=request.uploads_weights)
    return folder / uploads.root_of(spec, unpacked)


def _copy(file: IO[bytes], target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.open("wb") as copy:
        shutil.copyfileobj(file, copy)


def fetch(
    request: TraceRequest, folder: Path, settings: WorkerSettings, should_stop: Callable[[], bool]
) -> None:
    """Raises TraceError or Stopped. Unlike our own services, a third party is not waited for."""
    arguments = json.dumps(
        [request.spec.kind, request.spec.location, str(folder), request.pretrained]
    )
    command = [sys.executable, "-P", "-m", __name__, arguments]
    with (
        tempfile.TemporaryFile() as output,
        subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=output,
            start_new_session=True,
        ) as child,
    ):
        try:
            message = _wait(child, request.source, settings, should_stop)
        finally:
            child.kill()
            output.seek(0)
            # A library may print its server's address with the password.
            if printed := output.read().decode(errors="replace").strip():
                logger.info("the download printed", extra={"output": mask(printed)[-_LOGGED:]})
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
