"""What a runner needs and cannot get for itself: the upload, or a config from the hub."""

import shutil
from pathlib import Path
from typing import IO

from catalog.errors import TraceError, Unavailable
from catalog.jobs import archives
from catalog.settings.uploads import UploadSettings
from catalog.sources.request import TraceRequest
from catalog.sources.spec import SourceSpec
from catalog.storage.files import Files


def stage_files(
    files: Files, request: TraceRequest, upload: str | None, parent: Path
) -> Path | None:
    """Put a job's files in a folder under `parent`, and return where its source starts."""
    folder, spec = parent / "files", request.spec
    if not (upload or spec.traits.fetch):
        return None
    folder.mkdir()
    if upload:
        with files.open(upload) as file:
            folder = _unpack(file, spec, folder)
    if spec.traits.fetch:
        try:
            spec.traits.fetch(spec.location, folder, weights=request.pretrained)
        except Unavailable as error:  # Unlike our own services, a third party is not waited for.
            raise TraceError(str(error)) from None
    return folder


def _unpack(file: IO[bytes], spec: SourceSpec, folder: Path) -> Path:
    limits = UploadSettings.load()
    if archives.kind_of(file) == "python":
        target = folder / archives.inside_path(spec.location, limits)
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("wb") as copy:
            shutil.copyfileobj(file, copy)
        return folder
    return folder / archives.root_of(spec, archives.unpack(file, folder, limits))
