"""An op's arguments as JSON: as its author wrote them, and in full with one spelling."""

import operator
import zlib
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import Tensor

from catalog.graph.document import DIMENSIONS
from catalog.graph.format.validation import MAX_INTEGER
from catalog.redaction import HIDDEN, is_secret_name
from catalog.tracer.containers import SCALARS, Args, Kwargs, operand_tensors
from catalog.tracer.ops.signatures import Formal, bind, canonical, names_of
from catalog.tracer.plain_values import MAX_ITEMS, OMIT, plain
from catalog.tracer.records import Arguments

# Their dimension is one of the result's, which has one more.
_ADD_A_DIMENSION = frozenset({"unsqueeze", "unsqueeze_", "stack", "diag_embed"})
# Their `dims` are repeats or a count.
_DIMS_ARE_NO_DIMENSIONS = frozenset({"tile", "tensordot"})
# They say where or how an op runs, and not what it computes.
_IGNORED = frozenset({"device", "pin_memory", "non_blocking", "_stacklevel", "cudnn_enable"})
# Only some spellings of an op have these, so they are listed only when on.
_SWITCHES = frozenset({"inplace", "requires_grad", "copy"})
_SUBSCRIPTS = (Tensor.__getitem__, Tensor.__setitem__)
_HASHABLE = SCALARS | {torch.dtype, torch.device, type(...)}
_END = object()


class ArgumentCache:
    """A model repeats its calls, so each distinct one is converted once."""

    def __init__(self) -> None:
        self._known: dict[Any, Arguments] = {}

    def split(
        self, func: Any, name: str, args: Args, kwargs: Kwargs
    ) -> tuple[list[Tensor], Arguments]:
        """Return the tensors among a call's arguments, and the rest."""
        key: list[Any] = [func, *kwargs]
        tensors: list[Tensor] = []
        values = (*args, *kwargs.values()) if kwargs else args
        if not _scan(values, key, tensors):
            return operand_tensors(values), _convert(func, name, args, kwargs)
        # A negative dimension counts from the end of the signature's first tensor.
        if tensors:
            key += (tensors[0].ndim,) if args else [tensor.ndim for tensor in tensors]
        found = self._known.get(frozen := tuple(key))
        if found is None:
            found = self._known[frozen] = _convert(func, name, args, kwargs)
        return tensors, found


def _scan(values: Any, key: list[Any], tensors: list[Tensor]) -> bool:
    """Add `values` to a flat key, and their tensors to `tensors`. False if one fits no key.

    `(x, [2, 3], 1.0)` adds `Tensor, list, 2, 3, END, float, 1.0, END`.
    """
    for value in values:
        kind = type(value)
        if kind is int or value is None:
            key.append(value)
        elif kind in _HASHABLE:
            key += (kind, value)  # 1, 1.0 and True are equal, and are written differently.
        elif isinstance(value, Tensor):
            key.append(Tensor)
            tensors.append(value)
        else:
            key.append(kind)  # `x[0, 1]` is not `x[[0, 1]]`.
            items = (value.start, value.stop, value.step) if kind is slice else value
            is_short = isinstance(items, (tuple, list)) and len(items) <= MAX_ITEMS
            if not (is_short and _scan(items, key, tensors)):
                return False
    key.append(_END)
    return True


def _convert(func: Any, name: str, args: Args, kwargs: Kwargs) -> Arguments:
    given = [*zip(names_of(func, len(args)), args, strict=True), *kwargs.items()]
    written = {
        key: value
        for key, argument in given
        if argument is not None and (key != "device" or key not in kwargs)
        if (value := _plain(key, argument)) is not OMIT
    }
    bound = bind(func, name, args, kwargs) or [(Formal(key), argument) for key, argument in given]
    in_order = operand_tensors(argument for _, argument in bound)
    rank = in_order[0].ndim + (name in _ADD_A_DIMENSION) if in_order else 0
    complete = {}
    for formal, argument in bound:
        if formal.name in DIMENSIONS and name not in _DIMS_ARE_NO_DIMENSIONS:
            argument = _from_the_front(argument, rank)
        if (value := _complete(formal, argument)) is not OMIT:
            complete[formal.name] = value
    if name == "einsum" and args and isinstance(args[0], str):
        # Its letters need not spell words, and torch refuses any text that is no equation.
        written[given[0][0]] = complete["equation"] = args[0]
    index = _index(args[1]) if func in _SUBSCRIPTS else None
    return Arguments(written, complete, _input_order(bound, args, kwargs), index)


def _index(subscript: Any) -> list[Any] | None:
    """Return a subscript as `Op.index` has it, or None where that cannot say what it means."""
    if isinstance(subscript, list) and not all(isinstance(item, Integral) for item in subscript):
        return None  # Some releases of torch read `x[[a, b]]` as `x[a, b]`.
    parts = subscript if isinstance(subscript, tuple) else (subscript,)
    try:
        return [_index_part(part) for part in parts]
    except TypeError:
        return None


def _index_part(part: Any) -> Any:
    if part is None or isinstance(part, bool):
        return part
    if part is Ellipsis:
        return "..."
    if isinstance(part, Tensor):
        return "tensor"
    if isinstance(part, slice):
        bounds = [_index_part(bound) for bound in (part.start, part.stop, part.step)]
        if bounds[2] == 0 or not all(b in (None, "tensor") or type(b) is int for b in bounds):
            raise TypeError
        return bounds
    if isinstance(part, list | tuple | range | np.ndarray) and not operand_tensors((part,)):
        return "list"
    return max(-MAX_INTEGER, min(operator.index(part), MAX_INTEGER))


def _complete(formal: Formal, argument: Any) -> Any:
    if argument is None or formal.name in _IGNORED or (formal.name in _SWITCHES and not argument):
        return OMIT
    if isinstance(argument, Tensor):
        # Says which optional one it is: `clamp(x, min=t)` is not `clamp(x, max=t)`.
        return "tensor" if formal.default is None else OMIT
    if formal.length and type(argument) is int:
        argument = [argument] * formal.length
    if formal.type in ("ScalarType", "Layout", "MemoryFormat") and type(argument) is int:
        return OMIT  # A schema's default, as the number of an enum.
    if isinstance(argument, list | tuple):
        if not argument and formal.default == []:
            return OMIT
        if len(argument) > MAX_ITEMS and SCALARS.issuperset(map(type, argument)):
            return f"{len(argument)} items, CRC {zlib.crc32(repr(list(argument)).encode()):08x}"
    return _plain(formal.name, argument)


def _plain(name: str, argument: Any) -> Any:
    return HIDDEN if is_secret_name(name, argument) else plain(argument)


def _from_the_front(dims: Any, rank: int) -> Any:
    if isinstance(dims, list | tuple):
        return [_from_the_front(dim, rank) for dim in dims]
    return dims + rank if type(dims) is int and -rank <= dims < 0 else dims


def _input_order(bound: list[tuple[Formal, Any]], args: Args, kwargs: Kwargs) -> list[int] | None:
    """Return the positions of the tensors in the signature's order, unless that is their own."""
    position = len(operand_tensors(args))
    order = list(range(position))
    places = {formal.name: place for place, (formal, _) in enumerate(bound)}
    by_keyword = []
    for keyword, argument in kwargs.items():
        count = len(operand_tensors((argument,)))
        place = places.get(canonical(keyword), len(places))
        by_keyword += [(place, at) for at in range(position, position + count)]
        position += count
    order += [at for _, at in sorted(by_keyword)]
    return None if order == sorted(order) else order
