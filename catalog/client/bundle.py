"""Packs the local files of a source into the one file that is uploaded."""

import shutil
import zipfile
import zlib
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from catalog.client.file_filter import (
    HEAD_BYTES,
    OWN_RULES,
    FileSelection,
    reason_by_content,
    reason_by_name,
    select_files,
)
from catalog.client.local_imports import with_local_imports
from catalog.errors import InvalidInput, NotFound, TooLarge, unknown
from catalog.settings.worker import UploadSettings
from catalog.sources import model_files
from catalog.sources.spec import SourceSpec

# Beyond this a file is likely to be weights, which take long to deflate and hardly shrink.
_DEFLATE_BELOW_BYTES = 4 * 1024**2

_CHECKPOINTS = (".pt2", ".pt", ".pth", ".pth.tar", ".ckpt", ".safetensors")


class Bundle(NamedTuple):
    path: Path
    # The source, as a worker finds it inside the upload.
    source: SourceSpec
    names: list[str]
    # The reason for each file or folder that stays behind.
    left_out: dict[str, str]


def pack(
    spec: SourceSpec, start: Path, scratch: Path, weights: bool, apart: Path | None = None
) -> Bundle | None:
    """Return what to upload for `spec`, whose path counts from `start`. Writes in `scratch`.

    `weights` asks for a zoo folder's weights too. `apart` is a file that goes by itself.
    """
    traits, inside, archive = spec.traits, spec.uploaded, scratch / "upload.zip"
    if spec.local_path:
        path = start / spec.local_path
    elif traits.fetch and traits.pin and traits.pin(spec.location):
        path = scratch / "fetched"
        traits.fetch(spec.location, path, weights=weights)
    else:
        return None
    if traits.layout:
        found = FileSelection(traits.layout.files(path, weights=weights))
    elif not path.exists():
        beside = path.parent.iterdir() if path.parent.is_dir() else ()
        raise unknown("file or folder", str(path), map(str, beside))
    elif not spec.project:
        location, found = with_local_imports(path, start, _imports_of(spec, path, start))
        if traits.is_saved_model and len(found.files) == 1:
            return Bundle(path, inside, [path.name], {})
        inside = replace(inside, location=location)
    elif path.is_dir():
        found = _project_files(spec, path, apart)
    else:
        return _sifted_zip(path, inside, archive, traits.is_saved_model)
    _check_size(found, path, traits.is_saved_model or weights)
    with zipfile.ZipFile(archive, "w") as target:
        for name, file in sorted(found.files.items()):
            entry = _entry(name, file.stat().st_size)
            with file.open("rb") as source, target.open(entry, "w") as copy:
                shutil.copyfileobj(source, copy)
    return Bundle(archive, inside, sorted(found.files), found.left_out)


def _imports_of(spec: SourceSpec, file: Path, start: Path) -> set[str] | None:
    """The top-level modules that a saved model's classes are in. None for a Python file."""
    if not spec.traits.is_saved_model:
        return None
    with model_files.opened(file) as stream:
        if model_files.check_model(stream, spec.location) == "exported":
            return set()
        names = model_files.scan(stream, spec.location).names
    scripts = (
        model_files.script_defining(name.partition(".")[0], (file.parent, start))
        for module, name in names
        if module == "__main__"
    )
    return {module.partition(".")[0] for module, _ in names} | {s.stem for s in scripts if s}


def _project_files(spec: SourceSpec, project: Path, apart: Path | None) -> FileSelection:
    apart = apart and apart.resolve()
    model = project / spec.location if spec.traits.is_saved_model else None

    def is_wanted(path: Path) -> bool:
        # A training run's other checkpoints often lie beside the one that was named.
        return path != apart and not (model and path.name.lower().endswith(_CHECKPOINTS))

    found = select_files(project, is_wanted)
    if model:
        with model_files.opened(model) as stream:
            model_files.check_model(stream, spec.location)
        found.files[Path(spec.location).as_posix()] = model
    _check_entry(spec, project, found)
    return found


def _entry(name: str, size: int) -> zipfile.ZipInfo:
    # With no time or mode of its own, so that the same files are stored once.
    entry = zipfile.ZipInfo(name.encode(errors="replace").decode())
    entry.file_size = size
    entry.compress_type = (
        zipfile.ZIP_DEFLATED if size < _DEFLATE_BELOW_BYTES else zipfile.ZIP_STORED
    )
    return entry


def _check_entry(spec: SourceSpec, project: Path, found: FileSelection) -> None:
    name = Path(spec.location).as_posix()
    if not spec.traits.is_local or name in found.files:
        return
    for skipped, reason in found.left_out.items():
        if name == skipped or (skipped.endswith("/") and name.startswith(skipped)):
            raise NotFound(
                f"{skipped} would be left out of the upload ({reason}). To send it, add the line "
                f"!{skipped} to {project / OWN_RULES}."
            )
    raise unknown(f"file in {project} named", name, found.files)


def _check_size(found: FileSelection, root: Path, is_model: bool) -> None:
    """Refuse a data set that was included by mistake before spending minutes on packing it."""
    limits = UploadSettings.load()
    sizes: Counter[str] = Counter()
    counts: Counter[str] = Counter()
    for name, file in found.files.items():
        sizes[name.partition("/")[0]] += file.stat().st_size
        counts[name.partition("/")[0]] += 1
    for tally, unit, limit, setting in (
        (sizes, "bytes", *limits.expansion_limit(is_model)),
        (counts, "files", limits.archive_files, "CATALOG_ARCHIVE_FILES"),
    ):
        if tally.total() > limit:
            largest = ", ".join(f"{name} ({part:,})" for name, part in tally.most_common(3))
            raise TooLarge(
                f"{root} holds {tally.total():,} {unit}, and {setting} allows {limit:,}. Most are "
                f"in {largest}. List what the model does not need in {OWN_RULES}, or use `publish`."
            )


def _sifted_zip(path: Path, inside: SourceSpec, archive: Path, is_model: bool) -> Bundle:
    """A zip goes as it is, unless it holds what a folder's upload would leave out."""
    try:
        with zipfile.ZipFile(path) as source:
            files = [entry for entry in source.infolist() if not entry.is_dir()]
            left_out = _unwanted(source, files)
            kept = [entry for entry in files if entry.filename not in left_out]
            if left_out:
                _check_expansion(path, kept, is_model)
                with zipfile.ZipFile(archive, "w") as target:
                    for entry in kept:
                        fresh = _entry(entry.filename, entry.file_size)
                        fresh.external_attr = entry.external_attr  # Lets the server spot a link.
                        with source.open(entry) as data, target.open(fresh, "w") as copy:
                            shutil.copyfileobj(data, copy)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InvalidInput(f"{path} is not a folder or a readable zip: {error}.") from None
    names = [entry.filename for entry in kept]
    return Bundle(archive if left_out else path, inside, names, left_out)


def _unwanted(source: zipfile.ZipFile, files: list[zipfile.ZipInfo]) -> dict[str, str]:
    environments = tuple(
        entry.filename.removesuffix("pyvenv.cfg")
        for entry in files
        if entry.filename.endswith("/pyvenv.cfg")
    )
    reasons = {}
    for entry in files:
        name = entry.filename.replace("\\", "/").removeprefix("./")
        if ".." in name.split("/"):
            continue  # Not hidden, but a fault, for which the server refuses the whole zip.
        reason = "a virtual environment" if name.startswith(environments) else reason_by_name(name)
        if not reason:
            with source.open(entry) as data:
                reason = reason_by_content(data.read(HEAD_BYTES))
        if reason:
            reasons[entry.filename] = reason
    return reasons


def _check_expansion(path: Path, entries: list[zipfile.ZipInfo], is_model: bool) -> None:
    limit, setting = UploadSettings.load().expansion_limit(is_model)
    if sum(entry.file_size for entry in entries) > limit:
        raise TooLarge(f"{path} expands to over {limit:,} bytes ({setting}).")
