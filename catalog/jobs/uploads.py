"""Checks that an upload is what its submission needs, without running or unpacking it."""

from typing import IO, Literal

from catalog.errors import InvalidInput, TooLarge
from catalog.jobs import archives
from catalog.settings.worker import UploadSettings
from catalog.sources import model_files
from catalog.sources.request import TraceRequest

UploadKind = Literal["python", "zip", "model"]

NOT_KEPT = (
    "The job's model file is gone: the catalog drops uploaded weights some time after their job "
    "ends (CATALOG_MODEL_FILE_SECONDS), and they are in no backup. Submit the model again."
)


def check_new(file: IO[bytes], limits: UploadSettings, *, is_model: bool) -> UploadKind:
    """Check a file that has just arrived, before anything says what it is for."""
    kind = kind_of(file, limits)
    if kind == "zip":
        archives.list_files(file, limits, is_model=is_model)
    elif kind == "model":
        model_files.check_supported(file, "")
    return kind


def kind_of(file: IO[bytes], limits: UploadSettings) -> UploadKind:
    file.seek(0)
    head = file.read(4096)
    is_zip = head[:4] in (b"PK\x03\x04", b"PK\x05\x06")
    if is_zip:
        archives.check_index_size(file, limits)
    if model_files.identify(file, ""):
        return "model"
    if is_zip:
        return "zip"
    if not head.strip() or b"\0" in head:
        raise InvalidInput(
            "The upload is neither a zip nor Python source in UTF-8, nor a model that torch saved. "
            "Send the bytes of one of those as the request's body."
        )
    return "python"


def check_source(file: IO[bytes], request: TraceRequest, limits: UploadSettings) -> None:
    spec, is_model = request.spec, request.uploads_weights
    limit, setting = limits.upload_limit(is_model)
    if file.seek(0, 2) > limit:
        raise TooLarge(f"The upload is over the limit of {limit:,} bytes ({setting}).")
    kind = kind_of(file, limits)
    if kind == "zip":
        archives.root_of(spec, archives.list_files(file, limits, is_model=is_model))
        return
    is_file = spec.traits.is_local and not spec.traits.layout
    if is_file and spec.traits.is_saved_model:
        model_files.check_model(file, spec.location)
    elif kind == "model":
        raise InvalidInput(
            f"The upload is a saved model or its weights, which {str(spec)!r} does not name. Write "
            "the source as model.pt2 or model.pt, or pass the upload's digest as `weights`."
        )
    elif not is_file:
        raise InvalidInput(
            f"The upload is one Python file, and {str(spec)!r} needs a zip. For a factory in that "
            "file, write the source as model.py:factory."
        )
    archives.inside_path(spec.location, limits)
