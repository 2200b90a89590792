"""Binds a torch function's arguments to their names, as its own parser would."""

import inspect
from collections.abc import Callable
from functools import lru_cache
from numbers import Number
from types import FunctionType
from typing import Any, NamedTuple

import torch
from torch import Tensor

from catalog.tracer._torch import OpOverload, OpOverloadPacket, schema_of
from catalog.tracer.containers import Args, Kwargs
from catalog.tracer.ops.functions import overloads_of

REQUIRED = inspect.Parameter.empty


class Formal(NamedTuple):
    """One parameter of a signature."""

    name: str
    # The schema's type, such as "List[int]". Empty where anything goes.
    type: str = ""
    default: Any = REQUIRED
    keyword_only: bool = False
    # For `int[2]`, the length to which a lone number is repeated.
    length: int | None = None
    variadic: bool = False


Bound = list[tuple[Formal, Any]]

# Other spellings that torch accepts.
_ALIASES = {
    "input": "self",
    "axis": "dim",
    "keepdims": "keepdim",
    "split_size_or_sections": "split_size",
    "split_sizes": "split_size",
}


def _formals(*names: str, **defaults: Any) -> list[Formal]:
    optional = [Formal(name, default=default) for name, default in defaults.items()]
    return [*map(Formal, names), *optional]


_TENSOR = Formal("self", "Tensor")
_CONVERSION = _formals(non_blocking=False, copy=False, memory_format=None)
_DTYPE = Formal("dtype", "ScalarType", None)
# Functions whose Python signature is not that of a schema.
_OWN: dict[Any, list[list[Formal]]] = {
    Tensor.__getitem__: [_formals("self", "index")],
    Tensor.__setitem__: [_formals("self", "index", "value")],
    Tensor.__pow__: [_formals("self", "exponent")],
    torch.einsum: [[Formal("equation", "str"), Formal("operands", variadic=True)]],
    Tensor.where: [_formals("self", "condition", "other")],
    Tensor.polygamma: [_formals("self", "n")],
    Tensor.type: [_formals("self", dtype=None, non_blocking=False)],
    Tensor.to: [
        [_TENSOR, Formal("other", "Tensor"), *_CONVERSION],
        [_TENSOR, _DTYPE, *_CONVERSION],
        [_TENSOR, Formal("device", default=None), _DTYPE, *_CONVERSION],
    ],
    Tensor.new_tensor: [_formals("self", "data", dtype=None)],
    torch.tensor: [_formals("data", dtype=None)],
    torch.as_tensor: [_formals("data", dtype=None, device=None)],
    torch.arange: [
        [
            Formal("start", default=0, keyword_only=True),
            *_formals("end"),
            Formal("step", "", 1, True),
        ],
        _formals("start", "end", step=1),
    ],
}
# Keywords that Python's bindings add to a schema's.
_EXTRA_KEYWORDS = frozenset(
    {"out", "requires_grad", "device", "dtype", "pin_memory", "generator", "return_indices"}
)


def canonical(name: str) -> str:
    return _ALIASES.get(name, name)


def bind(func: Any, name: str, args: Args, kwargs: Kwargs) -> Bound | None:
    """Pair each parameter with its value or default, or return None if no signature fits."""
    # Python's bindings take a number for many a tensor, but `max(x, 1)` means a dimension.
    for tensor_types in (Tensor, Tensor | Number):
        for signature in _signatures(func, name):
            bound = _bind(signature, args, kwargs)
            if bound is not None and all(
                value is None or isinstance(value, tensor_types)
                for formal, value in bound
                if formal.type == "Tensor"
            ):
                return bound
    return None


@lru_cache(maxsize=4096)
def _signatures(func: Any, name: str) -> list[list[Formal]]:
    if func in _OWN:
        return _OWN[func]
    if isinstance(func, OpOverload):
        return [_from_schema(func)]
    packet = func if isinstance(func, OpOverloadPacket) else getattr(torch.ops.aten, name, None)
    schemas = [_from_schema(op) for op in overloads_of(packet)]
    # Shortest first, so that `sum(x)` does not pick up the defaults of `sum(x, dim)`.
    schemas.sort(key=lambda formals: (len(formals), [formal.name for formal in formals]))
    if not isinstance(inspect.unwrap(func), FunctionType):
        return schemas
    lengths = {formal.name: formal.length for schema in schemas for formal in schema}
    own = [
        Formal(
            parameter.name,
            default=parameter.default,
            keyword_only=parameter.kind is parameter.KEYWORD_ONLY,
            length=lengths.get(parameter.name),
            variadic=parameter.kind is parameter.VAR_POSITIONAL,
        )
        for parameter in inspect.signature(func).parameters.values()
        if parameter.kind is not parameter.VAR_KEYWORD
    ]
    # One that takes only `*args` hands them on, mostly to the op of its name.
    return [*schemas, own] if own and own[0].variadic else [own]


def _from_schema(op: Any) -> list[Formal]:
    return [
        Formal(
            argument.name,
            str(argument.real_type).removeprefix("Optional[").rstrip("]"),
            _default_of(argument),
            argument.kwarg_only,
            argument.N,
        )
        for argument in schema_of(op).arguments
        if not argument.is_out
    ]


def _default_of(argument: Any) -> Any:
    if argument.has_default_value():
        return argument.default_value
    return None if str(argument.type).startswith("Optional") else REQUIRED


def _bind(signature: list[Formal], args: Args, kwargs: Kwargs) -> Bound | None:
    positional = [formal for formal in signature if not formal.keyword_only]
    last = len(positional) - 1
    if positional and len(args) > last and _gathers(positional, args[last]):
        args = (*args[:last], args[last:])
    if len(args) > len(positional):
        return None
    given = {formal.name: value for formal, value in zip(positional, args, strict=False)}
    names = {canonical(formal.name): formal.name for formal in signature}
    names |= {formal.name: formal.name for formal in signature}
    extra = []
    for keyword, value in kwargs.items():
        name = names.get(keyword) or names.get(canonical(keyword))
        if name in given or (name is None and keyword not in _EXTRA_KEYWORDS):
            return None
        if name is None:
            extra.append((Formal(keyword, default=None), value))
        else:
            given[name] = value
    bound = []
    for formal in signature:
        value = given.get(formal.name, formal.default)
        if value is REQUIRED or (formal.name in given and not _fits(formal, value)):
            return None
        bound.append((formal._replace(name=canonical(formal.name)), value))
    return bound + extra


def _gathers(positional: list[Formal], first: Any) -> bool:
    """Say whether the last parameter takes the remaining arguments, as in `view(2, 8)`."""
    formal = positional[-1]
    is_alone = all(other.name == "self" for other in positional[:-1])
    is_sizes = formal.type in ("List[int", "List[SymInt") and is_alone and _is_integer(first)
    return formal.variadic or is_sizes


def _is_integer(value: Any) -> bool:
    return hasattr(value, "__index__") and not isinstance(value, bool)


def _is_number(value: Any) -> bool:
    return isinstance(value, Number) or (isinstance(value, Tensor) and not value.dim())


_CHECKS: dict[str, Callable[[Any], bool]] = {
    "Tensor": lambda value: isinstance(value, Tensor | Number),
    "int": _is_integer,
    "SymInt": _is_integer,
    "float": _is_number,
    "number": _is_number,
    "bool": lambda value: isinstance(value, bool),
    "str": lambda value: isinstance(value, str),
    "ScalarType": lambda value: isinstance(value, torch.dtype | type),
}


def _fits(formal: Formal, value: Any) -> bool:
    if value is None:
        return not formal.type or formal.default is not REQUIRED
    if formal.type.startswith("List["):
        fits_item = _CHECKS.get(formal.type.removeprefix("List["), lambda _: True)
        if isinstance(value, list | tuple):
            return all(map(fits_item, value[:1]))
        return formal.length is not None and fits_item(value)
    return formal.type not in _CHECKS or _CHECKS[formal.type](value)


Names = tuple[str, ...]

_NAMES: dict[tuple[Any, int], Names] = {}
# Their first parameters in Python are not those of their schemas.
_REORDERED = {torch.where, torch.Tensor.where, torch.polygamma, torch.Tensor.polygamma}


def names_of(func: Any, count: int) -> Names:
    """Return a name for each of `count` arguments, or its position where that is in doubt.

    These are the keys of `Op.arguments`, so that `softmax(x, 1)` reads as `dim=1` does.
    """
    names = _NAMES.get((func, count))
    if names is None:
        fitting = [signature for signature in _positional_names(func) if len(signature) >= count]
        choices = [{signature[at] for signature in fitting} - {None} for at in range(count)]
        names = _NAMES[func, count] = tuple(
            str(found.pop() if len(found) == 1 else at) for at, found in enumerate(choices)
        )
    return names


def _positional_names(func: Any) -> list[list[str | None]]:
    """List the positional parameters of each overload, with None for a tensor."""
    if isinstance(func, OpOverload):
        return [_names_in_schema(func)]
    name = getattr(func, "__name__", "_")
    # Documents have always numbered the arguments of operators and of private functions.
    if name.startswith("_") or func in _REORDERED:
        return []
    if isinstance(func, FunctionType):
        return [[*func.__code__.co_varnames[: func.__code__.co_argcount]]]
    packet = func if isinstance(func, OpOverloadPacket) else getattr(torch.ops.aten, name, None)
    return [_names_in_schema(op) for op in overloads_of(packet)]


def _names_in_schema(op: Any) -> list[str | None]:
    return [
        None if "Tensor" in str(argument.type) else argument.name
        for argument in schema_of(op).arguments
        if not argument.kwarg_only
    ]
