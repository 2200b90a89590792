"""Sources that are the user's own code: a factory in a file, a project or an installed package."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from torch import nn

from catalog.errors import InvalidInput, TraceError, unknown
from catalog.sources import projects
from catalog.sources.example import Example
from catalog.sources.input_specs import Inputs
from catalog.sources.request import TraceRequest
from catalog.sources.spec import SourceSpec


@contextmanager
def open_source(request: TraceRequest, folder: Path | None) -> Iterator[Callable[[], Example]]:
    spec = request.spec
    with projects.opened(spec, folder) as project:
        file = projects.find_file(spec, project) if spec.traits.is_local else None
        with projects.importable(project, file):
            module = projects.import_file(file) if file else projects.import_module(spec.location)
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
