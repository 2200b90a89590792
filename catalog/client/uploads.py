"""Sends a source's local files to the server."""

import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from catalog.client.bundle import Bundle, pack
from catalog.client.connection import Connection, Progress
from catalog.client.file_filter import CLUTTER, OWN_RULES
from catalog.graph.formatting import some
from catalog.sources import model_files
from catalog.sources.request import TraceRequest

_CHUNK_BYTES = 1024**2
_REPORT_SECONDS = 2.0
_NAMES_SHOWN = 5


def upload(
    connection: Connection,
    request: TraceRequest,
    start: Path,
    retry_seconds: float,
    progress: Progress,
) -> dict[str, str]:
    """Send the local files, and return the fields of the submission that refer to them."""

    def send(path: Path, is_model: bool) -> str:
        size = path.stat().st_size
        stored = connection.call(
            "POST",
            "/uploads",
            query={"model": is_model or None},
            content=_Chunks(path, size, progress),
            headers={"Content-Length": str(size), "Content-Type": "application/octet-stream"},
            retry_seconds=retry_seconds,
            progress=progress,
        )
        return str(stored["upload"])

    fields = {}
    weights = start / Path(request.weights).expanduser() if request.weights else None
    if weights:
        with model_files.opened(weights) as file:
            model_files.check_weights(file, weights.name)
    with tempfile.TemporaryDirectory(prefix="catalog-upload-") as scratch:
        if bundle := pack(request.spec, start, Path(scratch), request.pretrained, weights):
            _announce(bundle, bundle.path.stat().st_size, progress)
            fields["source"] = str(bundle.source)
            fields["upload"] = send(bundle.path, request.uploads_weights)
    if weights:
        progress(f"Uploading {weights.name} ({weights.stat().st_size:,} bytes)")
        fields["weights"] = send(weights, True)
    return fields


class _Chunks:
    """Unlike a generator, this starts again when the request is retried."""

    def __init__(self, path: Path, size: int, progress: Progress) -> None:
        self._path, self._size, self._progress = path, size, progress

    def __iter__(self) -> Iterator[bytes]:
        reported = time.monotonic()
        with self._path.open("rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                yield chunk
                if time.monotonic() - reported > _REPORT_SECONDS:
                    self._progress(f"Uploaded {file.tell() / self._size:.0%}")
                    reported = time.monotonic()


def _announce(bundle: Bundle, size: int, progress: Progress) -> None:
    by_reason = defaultdict(list)
    for name, reason in bundle.left_out.items():
        by_reason[reason].append(name)
    for reason, names in by_reason.items():
        progress(f"Left out ({reason}): {some(names, _NAMES_SHOWN)}")
    if by_reason.keys() - {CLUTTER}:
        progress(f"To send one of those, add the line !NAME to the folder's {OWN_RULES}.")
    progress(f"Uploading {some(bundle.names, _NAMES_SHOWN)} ({size:,} bytes)")
