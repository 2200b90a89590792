"""Reads a `.pt2` file, also where the classes of the model's results are not installed."""

import json
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from catalog.errors import TraceError
from catalog.sources.model_files import damaged

_PROGRAM = re.compile(r"[^/]+/models/[^/]+\.json|serialized_exported_program\.json")


def read_program(file: Path, name: str) -> ExportedProgram:
    try:
        with zipfile.ZipFile(file) as archive:
            saved = json.loads(archive.read(next(filter(_PROGRAM.fullmatch, archive.namelist()))))
        signature = saved["graph_module"]["module_call_graph"][0]["signature"]
        specs = [json.loads(signature[key])[1] for key in ("in_spec", "out_spec")]
    except (zipfile.BadZipFile, zlib.error, ValueError, LookupError, TypeError) as error:
        raise damaged(name, error) from None
    with ExitStack() as stack:
        for container in {container for spec in specs for container in _containers(spec)}:
            if container not in pytree.SERIALIZED_TYPE_TO_PYTHON_TYPE:
                stack.enter_context(_registered_as_dict(container))
        try:
            with file.open("rb") as stream:
                return torch.export.load(stream)
        except MemoryError:
            raise
        except Exception as error:  # torch raises whatever its reader met.
            raise TraceError(
                f"{name!r} was exported by torch {saved.get('torch_version', 'before 2.7')}, and "
                f"torch {torch.__version__} cannot load it: {error.__cause__ or error!s:.1000}\n"
                "If the file is whole, load it where that release and its custom ops are "
                "installed, with `catalog publish --trust`."
            ) from error


def _containers(spec: dict[str, Any]) -> Iterator[str]:
    if spec["type"]:
        yield spec["type"]
    for child in spec["children_spec"]:
        yield from _containers(child)


@contextmanager
def _registered_as_dict(container: str) -> Iterator[None]:
    """torch refuses a program whose result class, such as a ModelOutput, is not registered."""
    stand_in = type(container.rpartition(".")[2], (dict,), {})
    pytree.register_pytree_node(
        stand_in,
        lambda fields: (list(fields.values()), list(fields)),
        lambda values, keys: dict(zip(keys, values, strict=True)),
        serialized_type_name=container,
    )
    try:
        yield
    finally:
        # Older releases of torch cannot undo it. The real class still replaces it when imported.
        if hasattr(pytree, "_deregister_pytree_node"):
            pytree._deregister_pytree_node(stand_in)
