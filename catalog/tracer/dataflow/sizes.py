"""Follows sizes that data decided, as that of `nonzero`'s result, to where Python reads them."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from torch import Tensor

from catalog.tracer._torch import unwrap_functorch
from catalog.tracer.containers import Args, Kwargs, operand_tensors
from catalog.tracer.dataflow.values import ValueTable
from catalog.tracer.records import OpRecord, Value


class DynamicSize(NamedTuple):
    dims: frozenset[int]
    # The values that decided it, such as a mask.
    sources: frozenset[Value]


def sources_of(values: ValueTable, tensors: Iterable[Tensor]) -> frozenset[Value]:
    unwrapped = map(unwrap_functorch, tensors)
    return frozenset(
        v for tensor in unwrapped for v in values.sources(tensor, values.current(tensor))
    )


def given_as_tensors(values: ValueTable, func: Any, args: Args, kwargs: Kwargs) -> frozenset[Value]:
    """Return the values of the integer tensors that stand for a size or a slice's bound."""
    if func is Tensor.__getitem__:
        index = args[1] if type(args[1]) is tuple else args[1:]
        given = operand_tensors(part for part in index if type(part) is slice)
    else:
        given = operand_tensors((*args, *kwargs.values()))
        given = [t for t in given if not t.dim() and not t.is_floating_point()]
    return sources_of(values, given)


def propagate(sizes: dict[Value, DynamicSize], op: OpRecord) -> None:
    """Mark the results of `op` whose size it chose, or took from an input that is marked.

    A dimension is taken to be the same as an input's when the two are equally long.
    """
    marked = [(value, sizes[value]) for value in op.inputs if value in sizes]
    if not (marked or op.sized_by):
        return
    sources = op.sized_by.union(*(size.sources for _, size in marked))
    lengths = {value.shape[dim] for value, size in marked for dim in size.dims}
    fixed = {
        length
        for value in op.inputs
        for dim, length in enumerate(value.shape)
        if value not in sizes or dim not in sizes[value].dims
    }
    for result in op.outputs:
        if op.sized_by:
            dims = _new_dims(result, op.inputs[0]) if op.inputs else [*range(len(result.shape))]
        elif op.inputs[0] not in sizes and result.shape == op.inputs[0].shape:
            continue  # It fills a target of a fixed size, as `index_add` does.
        else:
            # A length that no input has may be a sum or a product of a marked one.
            dims = [d for d, n in enumerate(result.shape) if n in lengths or n not in {1, *fixed}]
        if dims:
            sizes[result] = DynamicSize(frozenset(dims), sources)


def _new_dims(result: Value, source: Value) -> list[int]:
    """Return a result's dimensions, less the last ones that it shares with its source."""
    count = len(result.shape)
    for length in reversed(source.shape):
        if count > 1 and result.shape[count - 1] == length:
            count -= 1
        else:
            break
    return [*range(count)]
