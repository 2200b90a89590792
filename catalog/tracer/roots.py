"""Turns what the user hands to `trace` or `record` into a root module and a function."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import nn

from catalog.errors import InvalidInput, unknown
from catalog.tracer import _torch
from catalog.tracer.containers import attributes_of


def root_of(model: Any) -> tuple[nn.Module, torch.device | None]:
    """Return the root module, and the device to which its wrappers would move its inputs."""
    return _unwrapped(model) if isinstance(model, nn.Module) else (_holder_of(model), None)


def function_to_run(owner: Any, method: str | Callable[..., Any]) -> Callable[..., Any]:
    if callable(method):
        return method
    is_default = method == "forward" and not isinstance(owner, nn.Module)
    function = owner.__call__ if is_default and callable(owner) else getattr(owner, method, None)
    if callable(function):
        return function  # type: ignore[no-any-return]
    if is_default:
        raise InvalidInput(
            f"A {type(owner).__name__} cannot be called. Give the code that runs its modules as "
            "method=, or run that code inside `with catalog.record(modules)`."
        )
    raise unknown("method", method, (name for name in dir(owner) if name[0] != "_"))


def _unwrapped(model: nn.Module) -> tuple[nn.Module, torch.device | None]:
    device = None
    while True:
        if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
            if model.device_ids:
                device = next((parameter.device for parameter in model.parameters()), None)
            model = model.module
        elif (inner := _torch.unwrap_compiled(model)) is not model:
            model = inner
        else:
            return model, device


class Holder(nn.Module):
    """The root of several modules: the values of a mapping, or the attributes of an object."""

    def __init__(self, owner: Any) -> None:
        super().__init__()
        for name, module in _modules_in(owner).items():
            _torch.children_of(self)[name] = _unwrapped(module)[0]
        self.training = any(child.training for child in self.children())


def _holder_of(owner: Any) -> Holder:
    name = "Modules" if isinstance(owner, Mapping) else type(owner).__name__
    return type(name, (Holder,), {})(owner)  # type: ignore[no-any-return]


def _modules_in(owner: Any) -> dict[str, nn.Module]:
    items = owner.items() if isinstance(owner, Mapping) else attributes_of(owner)
    found = {name: item for name, item in items if isinstance(item, nn.Module)}
    if not found:
        raise InvalidInput(
            "The model must be a torch.nn.Module, a dict of them or an object that has them as "
            f"attributes, and this {type(owner).__name__} is none of those. To trace a function, "
            "run it inside `with catalog.record(model)`."
        )
    for name in found:
        if not (isinstance(name, str) and name):
            raise InvalidInput(f"Each module needs a name as its key, and {name!r} is not one.")
    return found
