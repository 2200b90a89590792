"""One op as a rule reads it: its tensors' shapes, its arguments, and what its index selects."""

from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any, NamedTuple

from catalog.graph.document import Op, Tensor

Shape = list[int]

_REQUIRED: Any = ...
# The names that a version 1 document may have for an argument, since it kept the user's spelling.
_SPELLINGS = {"dim": "axis"}


class NoRule(Exception):
    """The op is not known, or not in this form."""


# What reading an op raises where it has other tensors or arguments than its rule expects.
MISFIT = (NoRule, ArithmeticError, LookupError, TypeError, ValueError)


class Operands:
    __slots__ = ("inputs", "name", "op", "outputs", "result_shapes", "shapes", "tensors")

    def __init__(self, op: Op, tensors: Mapping[str, Tensor]) -> None:
        self.op, self.tensors = op, tensors
        self.name = op.name.strip("_")
        self.inputs = [op.inputs[at] for at in op.input_order] if op.input_order else op.inputs
        # A write also makes new values of the other tensors in that memory. They come later.
        self.outputs = op.outputs[:1] if op.writes else op.outputs
        self.shapes: list[Shape] = [tensors[name].shape for name in self.inputs]  # type: ignore[misc]
        self.result_shapes: list[Shape] = [tensors[name].shape for name in self.outputs]  # type: ignore[misc]

    def check(self) -> None:
        """Refuse a nested tensor, and an op under vmap, whose `dim` skips a dimension."""
        sizes: Iterable[int | None] = chain(*self.shapes, *self.result_shapes)
        if self.op.vmap_levels or None in sizes:
            raise NoRule

    def argument(self, name: str, default: Any = _REQUIRED) -> Any:
        given = self.op.all_arguments
        if given is not None:
            if name in given:
                return given[name]
        else:
            given = self.op.arguments
            for key in (name, _SPELLINGS.get(name)):
                if key in given:
                    return given[key]
        # An argument that is known only by its position could be this one.
        if default is _REQUIRED or any(map(str.isdigit, given)):
            raise NoRule
        return default

    def listed(self) -> list[Any]:
        """Return the first argument that is a list, such as a view's sizes, whatever its name."""
        arguments = (self.op.all_arguments or self.op.arguments).values()
        return next((value for value in arguments if isinstance(value, list)), [])

    def dims(self, name: str = "dim", default: Any = _REQUIRED, rank: int = 0) -> list[int]:
        """Return an argument that names dimensions, counted from the front."""
        value = self.argument(name, default)
        rank = rank or len(self.shapes[0]) or 1
        return [range(rank)[dim] for dim in (value if isinstance(value, list) else [value])]

    def per_dimension(self, name: str, count: int, default: Any = _REQUIRED) -> list[Any]:
        """Return an argument such as `stride`, for which one number stands for all."""
        value = self.argument(name, default)
        values = value if isinstance(value, list) else [value]
        return values * count if len(values) == 1 else values

    def joined_dim(self) -> int:
        """Return the dimension of the result along which an op in CATS puts its tensors."""
        rank = len(self.result_shapes[0])
        ranks = {len(shape) for shape in self.shapes if shape != [0]}
        if ranks - {rank - 1 if self.name == "stack" else rank}:
            raise NoRule
        if self.name in ("hstack", "vstack"):
            return 1 if self.name == "hstack" and rank > 1 else 0
        return self.dims(default=0, rank=rank)[0]

    def is_mask(self, at: int) -> bool:
        return self.tensors[self.inputs[at]].dtype in ("bool", "uint8")


class Range(NamedTuple):
    """`x[start:stop:step]` on one dimension, with its bounds resolved."""

    dim: int
    start: int
    stop: int
    step: int = 1
    # The bounds as they were written, such as (1, None) or (None, -1).
    written: tuple[int | None, int | None] | None = None


class Pick(NamedTuple):
    """`x[3]`, which drops the dimension."""

    dim: int
    entry: int


class Lookup(NamedTuple):
    """`x[rows]`. A mask covers as many dimensions as it has."""

    dims: range
    # The index's place among the op's inputs. None for a Python list.
    operand: int | None


# None stands for a new dimension of size 1.
Selection = list[Range | Pick | Lookup | None]

VIEWS = frozenset({"view", "reshape", "flatten", "unflatten", "ravel", "view_as", "reshape_as"})
CATS = frozenset({"cat", "concat", "concatenate", "stack", "hstack", "vstack"})
SPLITS = frozenset({"split", "split_with_sizes", "chunk", "tensor_split", "unsafe_chunk"})
SELECTS = SPLITS | {"getitem", "narrow", "select", "slice", "unbind"}


def selections(op: Operands) -> list[Selection]:
    """Say what each result of an op in SELECTS takes from each dimension of the first input."""
    shape = op.shapes[0]
    if op.name in ("getitem", "setitem"):
        return [_subscript(op)]
    (dim,) = op.dims(default=0)
    size = shape[dim]
    taken: list[Range | Pick]
    if op.name == "unbind":
        taken = [Pick(dim, index) for index in range(size)]
    elif op.name == "select":
        taken = [Pick(dim, range(size)[op.argument("index")])]
    elif op.name == "slice":
        bounds = [op.argument(name, None) for name in ("start", "end", "step")]
        taken = [_range(dim, size, *bounds)]
    elif op.name == "narrow":
        start = range(size + 1)[start + size if (start := op.argument("start")) < 0 else start]
        taken = [Range(dim, start, start + op.argument("length"))]
    else:
        taken, start = [], 0
        for result in op.result_shapes:
            taken.append(Range(dim, start, start + result[dim]))
            start += result[dim]
        if start != size:
            raise NoRule
    whole: Selection = [Range(at, 0, length) for at, length in enumerate(shape)]
    return [[*whole[:dim], item, *whole[dim + 1 :]] for item in taken]


def _subscript(op: Operands) -> Selection:
    index, shape = op.op.index, op.shapes[0]
    if index is None or any(isinstance(item, bool) for item in index):
        raise NoRule
    operands = iter(range(1, len(op.inputs)))
    items: list[tuple[Any, int | None]]
    items = [(item, next(operands) if item == "tensor" else None) for item in index]

    def width(item: Any, operand: int | None) -> int:
        if operand is not None and op.is_mask(operand):
            return len(op.shapes[operand])
        return 0 if item is None or item == "..." else 1

    spare = len(shape) - sum(width(*item) for item in items)
    selection: Selection = []
    dim = 0
    for item, operand in [*items, ("...", None)]:
        count = width(item, operand)
        if item == "...":
            count, spare = spare, 0
            selection += [Range(at, 0, shape[at]) for at in range(dim, dim + count)]
        elif item is None:
            selection.append(None)
        elif isinstance(item, int):
            selection.append(Pick(dim, range(shape[dim])[item]))
        elif isinstance(item, list):
            selection.append(_range(dim, shape[dim], *item))
        else:
            selection.append(Lookup(range(dim, dim + count), operand))
        dim += count
    return selection


def _range(dim: int, size: int, start: int | None, stop: int | None, step: int | None) -> Range:
    first, last, stride = slice(start, stop, step).indices(size)
    # An exported program writes "to the end" as the largest integer.
    written = (start or None, None if stop and stop >= 2**62 else stop)
    return Range(dim, first, max(first, last), stride, None if written == (None, None) else written)
