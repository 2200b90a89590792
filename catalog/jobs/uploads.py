"""Checks that an upload is what its submission needs, without running it, and unpacks a zip."""

import shutil
import stat
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO

from catalog.errors import CatalogError, InvalidInput, TooLarge, unknown
from catalog.protocol.jobs import UploadKind
from catalog.settings.worker import UploadSettings
from catalog.sources import model_files
from catalog.sources.request import TraceRequest
from catalog.sources.spec import SourceSpec

_LONGEST_NAME = 255
_LONGEST_PATH = 1024
_LITTER = {"__MACOSX", ".DS_Store"}
_END_RECORD = b"PK\x05\x06"
NOT_KEPT = (
    "The job's model file is gone: the catalog drops uploaded weights some time after their job "
    "ends (CATALOG_MODEL_FILE_SECONDS), and they are in no backup. Submit the model again."
)


def list_files(
    file: IO[bytes], limits: UploadSettings, *, is_model: bool = False
) -> list[PurePosixPath]:
    """Check a zip by its index alone, and return the files that unpacking it would make."""
    with _opened(file, limits) as archive:
        return list(_members(archive, limits, is_model))


def unpack(
    file: IO[bytes], folder: Path, limits: UploadSettings, *, is_model: bool = False
) -> list[PurePosixPath]:
    """Write a zip's files under an empty folder. It makes no links and keeps no modes."""
    with _opened(file, limits) as archive:
        members = _members(archive, limits, is_model)
        for path, member in members.items():
            target = folder / path
            target.parent.mkdir(parents=True, exist_ok=True)
            # zipfile stops at the declared size, so a false one fails the checksum.
            with archive.open(member) as packed, target.open("xb") as unpacked:
                shutil.copyfileobj(packed, unpacked)
    return list(members)


def root_of(spec: SourceSpec, files: list[PurePosixPath]) -> PurePosixPath:
    """Return where a source starts: at the zip's root, or in the one folder that was zipped."""
    tops = {file.parts[0] for file in files}
    roots = [PurePosixPath(), *(map(PurePosixPath, tops) if len(tops) == 1 else ())]
    if not (spec.traits.is_local or spec.traits.layout):
        # A module. It may also be installed on the worker, and then the zip is its data.
        package = spec.location.partition(".")[0]
        starts = {start for file in files for start in (file.with_suffix(""), *file.parents)}
        return next(
            (
                root
                for root in roots
                if root / package in starts or root / "src" / package in starts
            ),
            roots[0],
        )
    layout = spec.traits.layout
    start = PurePosixPath(spec.location if spec.traits.is_local else "")
    wanted = [start / marker for marker in layout.markers] if layout else [start]
    for root in roots:
        if any(root / path in files for path in wanted):
            return root
    alike = (str(file) for file in files if file.suffix == wanted[0].suffix)
    raise unknown("uploaded file", str(wanted[0]), alike, "Paths start at the root of the zip.")


def inside_path(name: str, limits: UploadSettings) -> PurePosixPath:
    """Read a path that must stay inside the upload."""
    path = PurePosixPath(name.replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts or name[1:3] in (":/", ":\\") or "\0" in name:
        raise InvalidInput(
            f"The path {name[:200]!r} leads outside the upload. Use a path relative to its root: "
            "the server reads no path of its own."
        )
    if len(path.parts) > limits.archive_depth + 1:
        raise TooLarge(
            f"{name[:200]!r} lies more than {limits.archive_depth} folders deep "
            "(CATALOG_ARCHIVE_DEPTH). Flatten the folder."
        )
    sizes = [len(part.encode(errors="replace")) for part in path.parts]
    if sum(sizes) > _LONGEST_PATH or max(sizes, default=0) > _LONGEST_NAME:
        raise InvalidInput(f"The path {name[:200]!r} is too long for a file system. Shorten it.")
    return path


@contextmanager
def _opened(file: IO[bytes], limits: UploadSettings) -> Iterator[zipfile.ZipFile]:
    check_index_size(file, limits)
    try:
        with zipfile.ZipFile(file) as archive:
            yield archive
    except CatalogError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError) as error:
        raise InvalidInput(f"The zip is damaged: {error}. Make it again.") from None


def check_index_size(file: IO[bytes], limits: UploadSettings) -> None:
    """Refuse a huge index before zipfile builds an object for each of its entries."""
    file.seek(max(0, file.seek(0, 2) - 2**16 - 128))
    tail = file.read()
    end = tail.rfind(_END_RECORD, 0, len(tail) - 18)
    if end < 0:
        return
    (size,) = struct.unpack_from("<I", tail, end + 12)
    if tail[max(0, end - 20) : end].startswith(b"PK\x06\x07") and end >= 76:  # Zip64
        (wide_size,) = struct.unpack_from("<Q", tail, end - 36)
        size = wide_size if size == 0xFFFFFFFF else max(size, wide_size)
    if size > limits.archive_files * _LONGEST_PATH:
        raise _too_many(limits)


def _members(
    archive: zipfile.ZipFile, limits: UploadSettings, is_model: bool
) -> dict[PurePosixPath, zipfile.ZipInfo]:
    entries = archive.infolist()
    if len(entries) > limits.archive_files:
        raise _too_many(limits)
    limit, setting = limits.expansion_limit(is_model)
    if (size := sum(entry.file_size for entry in entries)) > limit:
        raise TooLarge(
            f"The zip expands to {size:,} bytes, over the limit of {limit:,} ({setting}). "
            "Leave out large data, or use `catalog publish`."
        )
    members: dict[PurePosixPath, zipfile.ZipInfo] = {}
    folders: set[PurePosixPath] = {PurePosixPath()}
    for entry in entries:
        path = inside_path(entry.filename, limits)
        _check_entry(entry)
        if entry.filename.endswith(("/", "\\")) or not _LITTER.isdisjoint(path.parts):
            continue
        if path in members:
            raise InvalidInput(f"The zip holds {str(path)!r} twice. Make it again.")
        members[path] = entry
        if path.parent not in folders:
            folders.update(path.parents)
        if len(folders) > limits.archive_files + 1:
            raise _too_many(limits)
    if clashes := folders & members.keys():
        raise InvalidInput(
            f"The zip holds {str(min(clashes))!r} both as a file and as a folder. Make it again."
        )
    return members


def _check_entry(entry: zipfile.ZipInfo) -> None:
    name = repr(entry.filename)
    if stat.S_IFMT(entry.external_attr >> 16) not in (0, stat.S_IFREG, stat.S_IFDIR):
        raise InvalidInput(f"{name} in the zip is a link or a device. Put the file itself there.")
    if entry.flag_bits & 1:
        raise InvalidInput(f"{name} in the zip is encrypted. Make the zip without a password.")
    # zipfile expands bzip2 and LZMA with no bound on memory.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InvalidInput(f"{name} in the zip has an unusual compression. Use plain deflate.")


def _too_many(limits: UploadSettings) -> TooLarge:
    return TooLarge(
        f"The zip has more than {limits.archive_files:,} entries (CATALOG_ARCHIVE_FILES). Leave "
        "out data and environments, or use `catalog publish`."
    )


def check_new(file: IO[bytes], limits: UploadSettings, *, is_model: bool) -> UploadKind:
    """Check a file that has just arrived, before anything says what it is for."""
    kind = kind_of(file, limits)
    if kind == "zip":
        list_files(file, limits, is_model=is_model)
    elif kind == "model":
        model_files.check_supported(file, "")
    return kind


def kind_of(file: IO[bytes], limits: UploadSettings) -> UploadKind:
    file.seek(0)
    head = file.read(4096)
    is_zip = head[:4] in (b"PK\x03\x04", b"PK\x05\x06")
    if is_zip:
        check_index_size(file, limits)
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
        root_of(spec, list_files(file, limits, is_model=is_model))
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
    inside_path(spec.location, limits)
