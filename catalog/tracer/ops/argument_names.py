"""Names an op's positional arguments, so that `softmax(x, 1)` reads as `dim=1` does."""

from types import FunctionType
from typing import Any

import torch

from catalog.tracer._torch import OpOverload, OpOverloadPacket, schema_of
from catalog.tracer.ops.functions import overloads_of

Names = tuple[str, ...]

_NAMES: dict[tuple[Any, int], Names] = {}
# Their first parameters in Python are not those of their schemas.
_REORDERED = {torch.where, torch.Tensor.where, torch.polygamma, torch.Tensor.polygamma}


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
    # Documents have always numbered the arguments of operators and of private functions.
    if name.startswith("_") or func in _REORDERED:
        return []
    if isinstance(func, FunctionType):
        return [[*func.__code__.co_varnames[: func.__code__.co_argcount]]]
    packet = func if isinstance(func, OpOverloadPacket) else getattr(torch.ops.aten, name, None)
    return [_from_schema(op) for op in overloads_of(packet)]


def _from_schema(op: Any) -> list[str | None]:
    return [
        None if "Tensor" in str(argument.type) else argument.name
        for argument in schema_of(op).arguments
        if not argument.kwarg_only
    ]
