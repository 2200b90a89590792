"""Chooses the local files of a source, packs them into one file, and uploads it."""

import ast
import re
import shutil
import sys
import tempfile
import time
import zipfile
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from importlib.machinery import PathFinder
from pathlib import Path
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from catalog.client.connection import Connection, Progress
from catalog.errors import InvalidInput, NotFound, TooLarge, unknown
from catalog.graph.formatting import some
from catalog.home import catalog_home
from catalog.settings.worker import UploadSettings
from catalog.sources import model_files
from catalog.sources.request import TraceRequest
from catalog.sources.spec import SourceSpec
from catalog.textfiles import read_text

OWN_RULES = ".catalogignore"
CLUTTER = "hidden or generated"

_CLUTTER = GitIgnoreSpec.from_lines(
    [".*", "__pycache__/", "*.pyc", "node_modules/", "site-packages/", "*.egg-info/", "__MACOSX/"]
)
_SECRET_NAME = re.compile(
    r"""
      .*\.(pem|key|p12|pfx|jks|keystore|kdbx|ppk|env|tfvars|tfstate|token|secret)
    | id_(rsa|dsa|ecdsa|ed25519).* | _netrc | kubeconfig.* | kaggle\.json | pip\.conf
    | (secrets|credentials)\.py
    | (.*[._-])?(secrets?|credentials?|creds|passwords?|token|api[_-]?keys?|service[_-]?account)
      (\.(json|ya?ml|toml|txt|ini|cfg|conf|csv))?
    """,
    re.VERBOSE | re.IGNORECASE,
)
_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY")
HEAD_BYTES = 16_384


@dataclass
class FileSelection:
    """Files by their name in the upload, and the reason for each that was left out."""

    files: dict[str, Path] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)


def select_files(root: Path, wanted: Callable[[Path], bool]) -> FileSelection:
    """Sort the `wanted` files under `root` into those to upload and those to leave out."""
    found = FileSelection()
    root = root.resolve()
    for path, reason in _walk(root, wanted, [], _rules(root / OWN_RULES)):
        if reason:
            found.left_out[_relative(path, root)] = reason
        else:
            found.files[_relative(path, root)] = path
    return found


def reason_by_name(name: str) -> str | None:
    """Return why a path is left out, if it is. A folder's name ends in "/"."""
    if _CLUTTER.match_file(name):
        return CLUTTER
    if any(_SECRET_NAME.fullmatch(part) for part in name.split("/")):
        return "may be a secret"
    return None


def reason_by_content(head: bytes) -> str | None:
    """Return why a file with these first `HEAD_BYTES` is left out, if it is."""
    return "holds a private key" if _PRIVATE_KEY.search(head) else None


def _walk(
    folder: Path,
    wanted: Callable[[Path], bool],
    git_rules: list[tuple[Path, GitIgnoreSpec]],
    own_rules: GitIgnoreSpec,
) -> Iterator[tuple[Path, str | None]]:
    git_rules = [(folder, _rules(folder / ".gitignore")), *git_rules]
    root = git_rules[-1][0]
    for path in sorted(filter(wanted, folder.iterdir())):
        ignored = own_rules.check_file(_relative(path, root)).include
        reason = _never(path, root)
        if ignored:
            reason = f"in {OWN_RULES}"
        elif ignored is None:  # False is a "!" line, which overrules the guesses below.
            reason = reason or _guess(path, git_rules)
        if reason or not path.is_dir():
            yield path, reason
        else:
            yield from _walk(path, wanted, git_rules, own_rules)


def _never(path: Path, root: Path) -> str | None:
    if path.is_symlink() and not (path.is_file() and path.resolve().is_relative_to(root)):
        return "a link to a folder, or out of this one"
    if not (path.is_dir() or path.is_file()):
        return "not a plain file"
    if path.name == ".git":
        return CLUTTER
    if path.is_dir() and any((path / mark).exists() for mark in ("pyvenv.cfg", "conda-meta")):
        return "a virtual environment"
    if path == catalog_home().resolve():
        return "the catalog's own data"
    return None


def _guess(path: Path, git_rules: list[tuple[Path, GitIgnoreSpec]]) -> str | None:
    root = git_rules[-1][0]
    if reason := reason_by_name(path.name + "/" * path.is_dir()):
        return reason
    if path.is_symlink() and (reason := reason_by_name(_relative(path.resolve(), root))):
        return reason
    for folder, rules in git_rules:  # The nearest file with a matching rule decides, as in git.
        ignored = rules.check_file(_relative(path, folder)).include
        if ignored:
            return "in .gitignore"
        if ignored is not None:
            break
    if path.is_file():
        with path.open("rb") as file:
            return reason_by_content(file.read(HEAD_BYTES))
    return None


def _rules(path: Path) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(read_text(path).splitlines() if path.is_file() else [])


def _relative(path: Path, root: Path) -> str:
    return path.relative_to(root).as_posix() + "/" * path.is_dir()


def with_local_imports(
    file: Path, start: Path, imports: set[str] | None = None
) -> tuple[str, FileSelection]:
    """Return the file's name in the upload, and the upload. `start` is the working folder.

    `imports` are the modules that the file needs, if it is not Python source.

    Say `src/ranker/model.py` imports `.blocks`, which imports `settings`. Its package brings all
    of `src/ranker/*.py`. The next round finds `settings.py` in `start`, so the names count from
    there: the file's is "src/ranker/model.py". Without that import it would be "ranker/model.py".
    """
    file, start = file.parent.resolve() / file.name, start.resolve()
    home = file.parent
    while (home / "__init__.py").is_file() and home.name.isidentifier():
        home = home.parent
    roots = [home, start, start / "src"] if home.is_relative_to(start) else [home]
    files, top = {file}, home
    left_out: dict[str, str] = {}
    names = {file.relative_to(home).parts[0], *_imported(file)} if imports is None else imports
    seen = set(names)
    while names:
        fresh: set[Path] = set()
        for root in filter(Path.is_dir, dict.fromkeys(roots)):
            found = select_files(root, _code_of(names, root))
            fresh.update(found.files.values())
            left_out |= {name: why for name, why in found.left_out.items() if root / name != file}
            if found.files and root != home:
                top = start
        files |= fresh
        names = {name for path in fresh for name in _imported(path)} - seen
        seen |= names
    named = {path.relative_to(top).as_posix(): path for path in files}
    return file.relative_to(top).as_posix(), FileSelection(named, left_out)


def _code_of(names: set[str], root: Path) -> Callable[[Path], bool]:
    def is_wanted(path: Path) -> bool:
        if path.parent != root:
            return path.suffix == ".py" or (path.is_dir() and path.name != "__pycache__")
        if not path.is_dir():
            return path.suffix == ".py" and path.stem in names
        # A plain folder, such as `datasets/`, gives way to an installed package of that name.
        return path.name in names and (
            (path / "__init__.py").is_file() or not _installed(path.name)
        )

    return is_wanted


def _installed(name: str) -> bool:
    spec = PathFinder.find_spec(name)
    return name in sys.stdlib_module_names or (spec is not None and spec.origin is not None)


def _imported(file: Path) -> Iterator[str]:
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError, RecursionError):
        return  # The worker reports this with its line, if the file is ever imported.
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]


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
        found = FileSelection({})
        for name, file in traits.layout.files(path, weights=weights).items():
            found.files[name] = file if isinstance(file, Path) else scratch / name
            if isinstance(file, bytes):
                found.files[name].write_bytes(file)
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
