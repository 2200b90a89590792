"""Names an op's positional arguments, so that `softmax(x, 1)` reads as `dim=1` does."""

from types import FunctionType
from typing import Any

import torch
from torch._ops import OpOverload

Names = tuple[str, ...]

_NAMES: dict[tuple[Any, int], Names] = {}
# Their first parameters in Python are not those of their schemas.
_REORDERED = {"where", "polygamma"}


def names_of(func: Any, count: int) -> Names:
    """Return a name for each of `count` arguments, or its position where that is in doubt."""
    names = _NAMES.get((func, count))
    if names is None:
        fitting = [signature for signature in _signatures(func) if len(signature) >= count]
        choices = [{signature[at] for signature in fitting} - {None} for at in range(count)]
        names = _NAMES[func, count] = tuple(
            str(found.pop() if len(found) == 1 else at) for at, found in enumerate(choices)
        )
    return names


def _signatures(func: Any) -> list[list[str | None]]:
    """List the positional parameters of each overload, with None for a tensor."""
    if isinstance(func, OpOverload):
        return [_from_schema(func)]
    name = getattr(func, "__name__", "_")
    if name.startswith("_") or name in _REORDERED:
        return []
    if isinstance(func, FunctionType):
        return [[*func.__code__.co_varnames[: func.__code__.co_argcount]]]
    packet = func if hasattr(func, "overloads") else getattr(torch.ops.aten, name, None)
    overloads = [getattr(packet, each) for each in packet.overloads()] if packet else []
    # The others are TorchScript's own, such as `add` for two lists.
    return [_from_schema(op) for op in overloads if torch._C._dispatch_has_kernel(op.name())]


def _from_schema(op: Any) -> list[str | None]:
    return [
        None if "Tensor" in str(argument.type) else argument.name
        for argument in op._schema.arguments
        if not argument.kwarg_only
    ]
