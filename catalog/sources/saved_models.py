"""Sources that are a model file: an exported program, or a pickled module."""

import ast
import pickle
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest.mock import patch

import torch
from torch import nn

from catalog.errors import InvalidInput, TraceError
from catalog.sources import exported, factories, model_files
from catalog.sources.example import Example
from catalog.sources.request import TraceRequest

_FOLDER_ADVICE = (
    "A pickle names its classes and does not hold their code. Put that code beside the file, name "
    "the folder that holds both, as in FOLDER:model.pt, or install it and use "
    "`catalog publish --trust`."
)


@contextmanager
def open_model_file(request: TraceRequest, folder: Path | None) -> Iterator[Callable[[], Example]]:
    spec = request.spec
    with factories.open_project(spec, folder) as project:
        file = factories.find_file(spec, project)
        with factories.importable(project, file):
            example = load(file, spec.location, request)
            yield lambda: example


def load(file: Path, name: str, request: TraceRequest) -> Example:
    with model_files.opened(file) as stream:
        found = model_files.check_model(stream, name)
    request.require_trust()
    # Neither torch.export.load nor a plain pickle takes a map_location.
    with patch("torch.serialization.default_restore_location", _restore_without_gpu):
        if found == "exported":
            return exported.load(file, name, request)
        return Example(_unpickle_module(file, name, is_plain=found == "pickle"))


def _restore_without_gpu(storage: Any, location: str) -> Any:
    """A storage is read into the CPU's memory, and so is left there."""
    return torch.UntypedStorage(storage.nbytes(), device="meta") if location == "meta" else storage


def _unpickle_module(file: Path, name: str, *, is_plain: bool) -> nn.Module:
    """`is_plain` is for a file that pickle.dump wrote, and not torch.save."""
    scripts: dict[Path, ModuleType] = {}

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, attribute: str) -> Any:
            try:
                return super().find_class(module, attribute)
            except AttributeError:
                top = attribute.partition(".")[0]
                folders = (file.parent, Path.cwd())
                script = model_files.script_defining(top, folders) if module == "__main__" else None
                if script is None:
                    missing = f"{name!r} needs {module}.{attribute}, which was not found."
                    raise TraceError(f"{missing} {_FOLDER_ADVICE}") from None
                if script not in scripts:
                    scripts[script] = _import_script(script, top)
                return super().find_class(scripts[script].__name__, attribute)
            except ModuleNotFoundError as error:
                missing = f"{name!r} needs the module {error.name}, which was not found."
                raise TraceError(f"{missing} {_FOLDER_ADVICE}") from None

    with_scripts = ModuleType(pickle.__name__)
    vars(with_scripts).update(Unpickler=Unpickler, load=pickle.load)
    try:
        if is_plain:
            with file.open("rb") as stream:
                loaded = Unpickler(stream).load()
        else:
            loaded = torch.load(
                file, "cpu", with_scripts, weights_only=False, mmap=zipfile.is_zipfile(file)
            )
    except (pickle.UnpicklingError, EOFError) as error:
        raise model_files.damaged(name, error) from None
    except RuntimeError as error:
        if "unexpected EOF" in str(error) or "PytorchStreamReader" in str(error):
            raise model_files.damaged(name, str(error).partition(". ")[0]) from None
        raise
    return _module_in(loaded, name)


def _module_in(loaded: object, name: str) -> nn.Module:
    if isinstance(loaded, nn.Module):
        return loaded
    entries = loaded if isinstance(loaded, Mapping) else {}
    modules = {key: value for key, value in entries.items() if isinstance(value, nn.Module)}
    if "model" in modules or len(modules) == 1:
        return modules.get("model", next(iter(modules.values())))
    held = f"the modules {', '.join(map(str, modules))}" if modules else "no torch.nn.Module"
    raise InvalidInput(
        f"{name!r} is a {type(loaded).__name__} that holds {held}. Save the model alone with "
        "torch.save(model, path), or return it from a factory."
    )


def _import_script(script: Path, wanted: str) -> ModuleType:
    """Import the script that saved a model, unless that would train it and overwrite the file."""
    statements = ast.parse(script.read_bytes()).body
    is_guarded = any(
        isinstance(node, ast.If) and "__main__" in ast.unparse(node.test) for node in statements
    )
    does_work = any(
        isinstance(node, ast.For | ast.While | ast.With)
        or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Call))
        for node in statements
    )
    if does_work and not is_guarded:
        raise TraceError(
            f"{wanted} is defined in {script.name}, and importing that would run the whole script. "
            'Put the script\'s own work under `if __name__ == "__main__":`.'
        )
    return factories.import_file(script.resolve())
