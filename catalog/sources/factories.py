"""Imports the user's own code from a file, a folder, a zip or a package, and calls its factory."""

import importlib
import importlib.util
import inspect
import re
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import chdir, contextmanager, nullcontext
from functools import partial
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from torch import nn

from catalog.errors import InvalidInput, NotFound, TraceError, unknown
from catalog.sources.example import Example
from catalog.sources.input_specs import Inputs
from catalog.sources.request import TraceRequest
from catalog.sources.spec import SourceSpec


@contextmanager
def open_factory(request: TraceRequest, folder: Path | None) -> Iterator[Callable[[], Example]]:
    spec = request.spec
    with open_project(spec, folder) as project:
        file = find_file(spec, project) if spec.traits.is_local else None
        with importable(project, file):
            module = import_file(file) if file else import_module(spec.location)
            yield partial(_load, module, spec, request.arguments)


def _load(module: ModuleType, spec: SourceSpec, arguments: dict[str, Any]) -> Example:
    factory: Any = module
    for name in spec.factory.split("."):
        if not hasattr(factory, name):
            names = [key for key, value in vars(factory).items() if callable(value)]
            raise unknown("factory", name, names, f"Check {spec.location}.")
        factory = getattr(factory, name)
    if isinstance(factory, nn.Module) and not arguments:
        return Example(factory)
    if not callable(factory) or isinstance(factory, nn.Module):
        raise InvalidInput(
            f"{spec} is a {type(factory).__name__}, not a factory. Name a function or class "
            "that makes the model."
        )
    _check_arguments(factory, arguments, spec)
    match factory(**arguments):
        case nn.Module() as model:
            return Example(model)
        case (nn.Module() as model, Mapping() as named):
            return Example(model, lambda: Inputs((), dict(named)))
        case (nn.Module() as model, args):
            return Example(model, lambda: Inputs(_as_args(args), {}))
        case (nn.Module() as model, args, Mapping() | None as kwargs):
            return Example(model, lambda: Inputs(_as_args(args), dict(kwargs or {})))
        case other:
            raise TraceError(
                f"{spec} returned a {type(other).__name__}. A factory returns a "
                "torch.nn.Module, or (module, args, kwargs)."
            )


def _as_args(args: Any) -> tuple[Any, ...]:
    if args is None:
        return ()
    return tuple(args) if type(args) in (tuple, list) else (args,)


def _check_arguments(factory: Any, arguments: dict[str, Any], spec: SourceSpec) -> None:
    signature = inspect.signature(factory)
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise InvalidInput(
            f"{spec} takes ({', '.join(signature.parameters)}), and the arguments do not fit: "
            f"{error}."
        ) from None


@contextmanager
def open_project(spec: SourceSpec, upload: Path | None) -> Iterator[Path | None]:
    """Yield the folder in which the source's location starts, or None for the working folder."""
    if not spec.project:
        yield upload
        return
    project = Path(spec.project).expanduser()
    if project.is_dir():
        yield project
        return
    if not zipfile.is_zipfile(project):
        raise NotFound(f"There is no folder or zip {spec.project!r}. Check the path.")
    with tempfile.TemporaryDirectory() as unpacked, zipfile.ZipFile(project) as archive:
        archive.extractall(unpacked)
        tops = [top for top in Path(unpacked).iterdir() if top.name != "__MACOSX"]
        # A zip is as often made of a folder as of what is in it.
        is_wrapped = len(tops) == 1 and tops[0].is_dir()
        is_named = is_wrapped and tops[0].name == re.split("[./]", spec.location)[0]
        yield tops[0] if is_wrapped and not is_named else Path(unpacked)


@contextmanager
def importable(project: Path | None, file: Path | None = None) -> Iterator[None]:
    """Put the project's modules and data in reach, and the modules around `file`.

    Afterwards those modules are forgotten, so the next source may have its own `model.py`.
    """
    base = (project or Path.cwd()).resolve()
    roots = [base, base / "src"]
    if file:
        home, _ = _module_name(file)
        roots = [home, file.parent, *roots] if home == file.parent else [home, *roots, file.parent]
    before, path = set(sys.modules), list(sys.path)
    added = [str(root) for root in roots if root.is_dir()]
    sys.path[:0] = added
    importlib.invalidate_caches()
    # A cached file is judged by its time in seconds, and would hide a quick edit.
    writes_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        with chdir(project) if project else nullcontext():
            yield
    finally:
        sys.dont_write_bytecode = writes_bytecode
        _forget(set(sys.modules) - before, [Path(root) for root in added])
        sys.path[:] = path


def find_file(spec: SourceSpec, project: Path | None) -> Path:
    file = (project or Path.cwd()) / Path(spec.location).expanduser()
    if not file.is_file():
        alike = file.parent.glob(f"*{file.suffix}")
        beside = (str(Path(spec.location).with_name(other.name)) for other in alike)
        raise unknown("file", spec.location, sorted(beside))
    return file.resolve()


def _module_name(file: Path) -> tuple[Path, str]:
    """Return the folder to import from and the dotted name, so that relative imports work."""
    home, parts = file.parent, [] if file.stem == "__init__" else [file.stem]
    while (home / "__init__.py").is_file() and home.name.isidentifier():
        home, parts = home.parent, [home.name, *parts]
    return home, ".".join(parts) or file.stem


def import_file(file: Path) -> ModuleType:
    _, name = _module_name(file)
    if "." in name and "." not in file.stem and file.suffix == ".py":
        return importlib.import_module(name)
    # A file may share its name with a module in use, as `code.py` and `types.py` do.
    taken = sys.modules.get(name)
    if taken is not None and getattr(taken, "__file__", None) != str(file):
        name += "_"
    spec = importlib.util.spec_from_file_location(
        name, file, loader=SourceFileLoader(name, str(file))
    )
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def import_module(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise NotFound(
            f"There is no module {error.name!r} where the model is built. Check the name, install "
            "its package there, or use `catalog publish` where it is installed."
        ) from error


def _forget(names: set[str], roots: list[Path]) -> None:
    """Drop the modules that were found through `roots`, but not a virtual environment's there."""

    def is_local(name: str) -> bool:
        module = getattr(sys.modules[name], "__dict__", {})  # None there blocks an import.
        places = [module["__file__"]] if module.get("__file__") else module.get("__path__", [])
        folders = {Path(place).parent for place in places}
        return any(root in folders or root / name in folders for root in roots)

    local = {name for name in names if "." not in name and is_local(name)}
    for name in names:
        if name.partition(".")[0] in local:
            del sys.modules[name]
