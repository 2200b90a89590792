"""What a runner needs and cannot get for itself: the upload, or a config from the hub."""

import shutil
from pathlib import Path
from typing import IO

from catalog.errors import TraceError, Unavailable
from catalog.jobs import archives
from catalog.settings.uploads import UploadSettings
from catalog.sources import hub
from catalog.sources.request import TraceRequest
from catalog.sources.spec import Address
from catalog.storage.files import Files


def stage_files(
    files: Files, request: TraceRequest, upload: str | None, parent: Path
) -> Path | None:
    """Put a job's files in a folder under `parent`, and return where its source starts."""
    folder, address = parent / "files", request.address
    if address.kind == "hf":
        try:
            hub.fetch(address.location, folder, weights=request.pretrained)
        except Unavailable as error:  # Unlike our own services, the hub is not waited for.
            raise TraceError(str(error)) from None
        return folder
    if upload is None:
        return None
    folder.mkdir()
    with files.open(upload) as file:
        return _unpack(file, address, folder)


def _unpack(file: IO[bytes], address: Address, folder: Path) -> Path:
    limits = UploadSettings.load()
    if archives.kind_of(file) == "python":
        target = folder / archives.inside_path(address.location, limits)
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("wb") as copy:
            shutil.copyfileobj(file, copy)
        return folder
    return folder / archives.root_of(address, archives.unpack(file, folder, limits))
