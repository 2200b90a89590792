"""Turns what the user hands to `trace` or `record` into one root module."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from catalog.errors import InvalidInput
from catalog.tracer import _torch
from catalog.tracer.containers import attributes_of


def unwrapped(model: nn.Module) -> tuple[nn.Module, torch.device | None]:
    """Return the model inside any wrappers, and the device to which they would move its inputs."""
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
            _torch.children_of(self)[name] = unwrapped(module)[0]
        self.training = any(child.training for child in self.children())


def holder_of(owner: Any) -> Holder:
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
