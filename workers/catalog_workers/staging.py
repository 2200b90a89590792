"""What a runner needs and cannot get for itself: uploads, and files from a hub or registry."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import IO

from catalog.errors import NotFound
from catalog.jobs import archives, uploads
from catalog.settings.worker import UploadSettings
from catalog.sources.request import TraceRequest
from catalog.storage.files import Files

WEIGHTS_FILE = "weights"


def stage_files(
    files: Files,
    request: TraceRequest,
    upload: str | None,
    parent: Path,
    fetch: Callable[[TraceRequest, Path], None],
) -> Path | None:
    """Put a job's files under `parent`, and return the folder where its source starts."""
    if request.weights:
        with _open(files, request.weights, is_model=True) as file:
            _copy(file, parent / WEIGHTS_FILE)
    folder, spec = parent / "files", request.spec
    if not (upload or spec.traits.fetch):
        return None
    folder.mkdir()
    if upload:
        with _open(files, upload, is_model=request.uploads_weights) as file:
            folder = _unpack(file, request, folder)
    if spec.traits.fetch:
        fetch(request, folder)
    return folder


def _open(files: Files, digest: str, *, is_model: bool) -> IO[bytes]:
    try:
        return files.open(digest)
    except NotFound:
        if is_model:
            raise NotFound(uploads.NOT_KEPT) from None
        raise


def _unpack(file: IO[bytes], request: TraceRequest, folder: Path) -> Path:
    limits, spec = UploadSettings.load(), request.spec
    if uploads.kind_of(file, limits) != "zip":
        _copy(file, folder / archives.inside_path(spec.location, limits))
        return folder
    unpacked = archives.unpack(file, folder, limits, is_model=request.uploads_weights)
    return folder / archives.root_of(spec, unpacked)


def _copy(file: IO[bytes], target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.open("wb") as copy:
        shutil.copyfileobj(file, copy)
