"""Reads a `.pt2` file, and rebuilds its module tree: the original names, classes and weights."""

import json
import re
import zipfile
import zlib
from collections import namedtuple
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.utils import _pytree as pytree

from catalog.errors import TraceError
from catalog.sources.exported.program import Program
from catalog.sources.model_files import damaged

# The class of a module that ran no op, since a program names classes only through its ops.
UNKNOWN_CLASS = "Module"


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
        inputs, outputs = (set(_unknown_containers(spec)) for spec in specs)
        tuples = saved["graph_module"].get("treespec_namedtuple_fields") or {}
        for container in inputs | outputs:
            fields = tuples.get(container, {}).get("field_names")
            stack.enter_context(_registered_stand_in(container, fields))
        stack.enter_context(_read_without_gpu(skip_example=bool(inputs)))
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


def _unknown_containers(spec: dict[str, Any]) -> Iterator[str]:
    name = spec["context"] if spec["type"] == "collections.namedtuple" else spec["type"]
    if name and name not in pytree.SERIALIZED_TYPE_TO_PYTHON_TYPE:
        yield name
    for child in spec["children_spec"]:
        yield from _unknown_containers(child)


@contextmanager
def _read_without_gpu(*, skip_example: bool) -> Iterator[None]:
    """Have torch's reader put on the CPU what was on any accelerator.

    `skip_example` is for example inputs that were pickled with a class that is not installed.
    """
    serde = import_module("torch._export.serde.serialize")
    read_artifact = serde.deserialize_torch_artifact

    def read_device(saved: Any) -> torch.device:
        return torch.device("meta" if saved.type == "meta" else "cpu")

    def read_if_possible(data: Any) -> Any:
        with suppress(ImportError, AttributeError):
            return read_artifact(data)

    with ExitStack() as stack:
        stack.enter_context(patch.object(serde, "deserialize_device", read_device))
        with suppress(ImportError, AttributeError):  # Older releases have only the first.
            reader = "torch.export.pt2_archive._package.deserialize_device"
            stack.enter_context(patch(reader, read_device))
        if skip_example:
            stack.enter_context(patch.object(serde, "deserialize_torch_artifact", read_if_possible))
        yield


@contextmanager
def _registered_stand_in(container: str, tuple_fields: list[str] | None) -> Iterator[None]:
    """torch refuses a program whose inputs or results are of a class that is not installed."""
    name = container.rpartition(".")[2]
    if tuple_fields is None:
        stand_in = type(name, (dict,), {})
        pytree.register_pytree_node(
            stand_in,
            lambda fields: (list(fields.values()), list(fields)),
            lambda values, keys: dict(zip(keys, values, strict=True)),
            serialized_type_name=container,
        )
    else:
        stand_in = namedtuple("Result", tuple_fields)  # type: ignore[misc, no-redef]
        pytree._register_namedtuple(stand_in, serialized_type_name=container)
    try:
        yield
    finally:
        # Older releases of torch cannot undo it. The real class still replaces it when imported.
        if hasattr(pytree, "_deregister_pytree_node"):
            pytree._deregister_pytree_node(stand_in)


def build_modules(program: Program) -> nn.Module:
    """Return the root. No module has a `forward` yet."""
    exported = program.exported
    weights = {**exported.constants, **exported.state_dict}
    specs = [spec for spec in program.placeholders.values() if spec.target in weights]
    modules: dict[str, nn.Module] = {}

    def module_at(path: str) -> nn.Module:
        if path not in modules:
            class_name = program.classes.get(path, UNKNOWN_CLASS).rpartition(".")[2]
            modules[path] = _stand_in(class_name)()
            if path:
                parent, _, name = path.rpartition(".")
                module_at(parent)._modules[name] = modules[path]
        return modules[path]

    for path in (*(entry.fqn for entry in exported.module_call_graph), *program.classes):
        module_at(path)
    tied: dict[object, Tensor] = {}
    for spec in specs:
        owner, _, name = str(spec.target).rpartition(".")
        value = weights[str(spec.target)]
        if isinstance(value, Tensor):
            value = tied.setdefault(_memory_of(value), value)
        if spec.kind == InputKind.PARAMETER:
            module_at(owner)._parameters[name] = value
        elif spec.kind == InputKind.BUFFER:
            module_at(owner).register_buffer(name, value, persistent=bool(spec.persistent))
        else:
            vars(module_at(owner))[name] = value
    return modules[""].train(program.mode == "train")


@cache
def _stand_in(class_name: str) -> type[nn.Module]:
    return type(class_name, (nn.Module,), {})


def _memory_of(tensor: Tensor) -> object:
    """Tied weights are loaded as separate objects over the same memory."""
    if tensor.is_meta or tensor.is_sparse or not tensor.numel():
        return id(tensor)
    return (tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype, type(tensor))
