"""Tells what a saved model file holds from its bytes, without running it or loading torch."""

import json
import os
import pickletools
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path, PurePosixPath
from typing import IO, Literal, NamedTuple

from catalog.errors import InvalidInput, unknown

Format = Literal[
    "exported", "torch", "pickle", "safetensors", "torchscript", "compiled", "onnx", "package"
]

EXPORTED_SUFFIX = ".pt2"
MODEL_SUFFIXES = (EXPORTED_SUFFIX, ".pt", ".pth", ".pth.tar", ".pkl")
WEIGHTS_SUFFIXES = (".ckpt", ".bin", ".safetensors")

_EXPORT = 'torch.export.save(torch.export.export(model, example_inputs), "model.pt2")'
_UNSUPPORTED: dict[Format | None, str] = {
    "onnx": "is an ONNX model, which keeps neither PyTorch's modules nor its ops",
    "torchscript": "is a TorchScript archive, whose layers' calls cannot be seen",
    "compiled": "is compiled by AOTInductor, and holds machine code in place of a graph",
    "package": "is a torch.package archive, which only torch.package.PackageImporter opens",
}
# How torch.save marked its files before it wrote zips.
_LEGACY_MAGIC = bytes.fromhex("6cfc9c46f9206aa85019")
# A pickle names its classes near its start. One that embeds its tensors may go on for gigabytes.
_SCANNED_BYTES = 4 * 2**20
# safetensors' own limit.
_HEADER_BYTES = 100_000_000


class PickleSummary(NamedTuple):
    # The classes and functions that it refers to, as (module, name).
    names: set[tuple[str, str]]
    # None if it was too long to tell.
    has_module: bool | None


def identify(file: IO[bytes], name: str) -> Format | None:
    """Return a file's format, or None if it is not a model's. `name` is for errors, if known."""
    head = _head(file, 32)
    if head.startswith(b"PK\x03\x04"):
        with _zip(file, name) as archive:
            return _zip_format(archive.namelist())
    if head[5:10] == b'\0\0\0{"':
        return "safetensors"
    if head.startswith(b"\x80") and _LEGACY_MAGIC in head:
        return "torch"
    if re.match(rb"\x80[\x02-\x05][\x95c}\](]", head):
        return "pickle"
    # A protobuf that starts with a small IR version, and then the producer or the graph.
    return "onnx" if re.match(rb"\x08[\x01-\x1f][\x12\x1a\x3a]", head) else None


def check_model(file: IO[bytes], name: str) -> Format:
    """Return the format of a file that holds a whole model, or say what to do with it instead."""
    found = check_supported(file, name)
    if found == "safetensors" or (found != "exported" and scan(file, name).has_module is False):
        raise InvalidInput(weights_advice(name))
    if (found == "exported") != name.lower().endswith(EXPORTED_SUFFIX):
        what, suffix = ("an exported program", EXPORTED_SUFFIX)
        if found != "exported":
            what, suffix = "a pickled module, and not an exported program", ".pt"
        raise InvalidInput(f"{_shown(name)} is {what}. Rename it to end in {suffix}.")
    return found


def check_weights(file: IO[bytes], name: str) -> Format:
    """Return the format of a file that holds a state dict, or say what it holds instead."""
    found = check_supported(file, name)
    if found == "exported" or (found != "safetensors" and scan(file, name).has_module):
        raise InvalidInput(
            f"{_shown(name)} holds a whole model, not only weights. Give it as the source."
        )
    if found == "pickle":
        raise InvalidInput(
            f"{_shown(name)} is a plain pickle, which cannot be loaded safely. Save the weights "
            "with torch.save(model.state_dict(), path)."
        )
    return found


def check_supported(file: IO[bytes], name: str) -> Format:
    found = identify(file, name)
    if found in _UNSUPPORTED:
        raise InvalidInput(unsupported_advice(name, found))
    if found == "safetensors":
        safetensors_shapes(file, name)
    if found is not None:
        return found
    if _head(file, 64).startswith(b"version https://git-lfs"):
        raise InvalidInput(
            f"{_shown(name)} is a Git LFS pointer. Get the file with `git lfs pull`."
        )
    what = "is not a model" if _head(file, 1) else "is empty"
    raise InvalidInput(
        f"{_shown(name)} {what}: torch.export.save, torch.save and safetensors write no such file. "
        "Check the path, or download it again."
    )


def scan(file: IO[bytes], name: str) -> PickleSummary:
    """Read the opcodes of a pickle, or of the one in a file that torch.save wrote."""
    found = identify(file, name)
    data = _head(file, _SCANNED_BYTES)
    if data.startswith(b"PK"):
        with _zip(file, name) as archive:
            inside = next(path for path in archive.namelist() if path.endswith("/data.pkl"))
            with archive.open(inside) as member:
                data = member.read(_SCANNED_BYTES)
        pickles = 1
    else:
        # The old format has three small pickles before the object's.
        pickles = 4 if found == "torch" else 1
    stream, summary = BytesIO(data), PickleSummary(set(), None)
    texts: set[str] = set()
    try:
        for _ in range(pickles):
            _read_opcodes(stream, summary.names, texts)
    except ValueError as error:
        if len(data) < _SCANNED_BYTES:
            raise damaged(name, error) from None
        return summary._replace(has_module="_parameters" in texts or None)
    # Every nn.Module pickles these attributes, and no state dict has such keys.
    return summary._replace(has_module={"_parameters", "_modules"} <= texts)


def safetensors_shapes(file: IO[bytes], name: str) -> dict[str, list[int]]:
    """Read the header, and check that the file is as long as that says."""
    length = int.from_bytes(_head(file, 8), "little")
    try:
        header = json.loads(_head(file, 8 + min(length, _HEADER_BYTES))[8:])
        tensors = {key: entry for key, entry in header.items() if key != "__metadata__"}
        whole = (
            8 + length + max((entry["data_offsets"][1] for entry in tensors.values()), default=0)
        )
        shapes = {key: list(entry["shape"]) for key, entry in tensors.items()}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise damaged(name, "its header cannot be read") from None
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    if size != whole:
        raise damaged(name, f"it has {size:,} bytes, and its header says {whole:,}")
    return shapes


def script_defining(name: str, folders: Iterable[Path]) -> Path | None:
    """Find a class that was pickled from `__main__`, in the Python files of those folders."""
    definition = re.compile(rb"^(class|def) %b\b" % re.escape(name).encode(), re.MULTILINE)
    for folder in folders:
        scripts = [file for file in sorted(folder.glob("*.py")) if file.is_file()]
        found = [file for file in scripts if definition.search(file.read_bytes())]
        if len(found) > 1:
            raise InvalidInput(
                f"The pickle does not say which script defined {name}, and "
                f"{' and '.join(file.name for file in found)} each define one. Put the model in a "
                "folder with the right script alone."
            )
        if found:
            return found[0]
    return None


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    if not path.is_file():
        raise unknown("file", str(path), map(str, path.parent.glob(f"*{path.suffix}")))
    with path.open("rb") as file:
        yield file


def is_inside(path: str) -> bool:
    """Whether a relative path stays inside the folder that it starts in."""
    return not re.match(r"[/~]|[A-Za-z]:", path) and ".." not in PurePosixPath(path).parts


def damaged(name: str, cause: object) -> InvalidInput:
    return InvalidInput(f"{_shown(name)} is cut short or damaged ({cause}). Copy it again.")


def unsupported_advice(name: str, found: Format | None) -> str:
    return (
        f"{_shown(name)} {_UNSUPPORTED[found]}. Start from the PyTorch model that it came from: "
        f"save that with {_EXPORT}, or name its factory, as in model.py:build."
    )


def weights_advice(name: str) -> str:
    return f"""\
{name!r} holds weights and no model, so it was not loaded. Give it as the weights of a source \
that builds one: a zoo's, such as torchvision:resnet18, or a factory like this one in model.py.

    # catalog submit model.py:build --input 1x3x224x224 --weights {name!r}
    from my_package import MyModel  # your model's class

    def build():
        return MyModel().eval()
"""


def _shown(name: str) -> str:
    return repr(name) if name else "The upload"


def _head(file: IO[bytes], size: int) -> bytes:
    file.seek(0)
    head = file.read(size)
    file.seek(0)
    return head


@contextmanager
def _zip(file: IO[bytes], name: str) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(file) as archive:
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError) as error:
        raise damaged(name, error) from None
    finally:
        file.seek(0)


def _zip_format(paths: list[str]) -> Format | None:
    if "serialized_exported_program.json" in paths:  # Before torch 2.8.
        return "exported"
    # torch puts every record in one folder, which is named after the file.
    records = {path.partition("/")[2] for path in paths}
    if records.isdisjoint(("version", ".data/version")):
        return None
    if ".data/extern_modules" in records:
        return "package"
    if "archive_format" in records:
        return "exported" if any(path.startswith("models/") for path in records) else "compiled"
    if "data.pkl" in records:
        return "torchscript" if "constants.pkl" in records else "torch"
    return None


def _read_opcodes(stream: IO[bytes], names: set[tuple[str, str]], texts: set[str]) -> None:
    memo: dict[object, object] = {}
    # The last two values that were pushed, as far as they are text.
    before: object = None
    last: object = None
    for opcode, argument, _ in pickletools.genops(stream):
        if opcode.name == "MEMOIZE" or opcode.name.endswith("PUT"):
            memo[len(memo) if argument is None else argument] = last
        elif opcode.name != "FRAME":
            if opcode.name == "GLOBAL":
                module, _, attribute = str(argument).partition(" ")
                names.add((module, attribute))
            elif opcode.name == "STACK_GLOBAL":
                names.add((str(before), str(last)))
            elif isinstance(argument, str):
                texts.add(argument)
            before, last = last, memo.get(argument) if opcode.name.endswith("GET") else argument
