"""Finds the reshapes and broadcasts that run without an error and pair the wrong entries."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, combinations, pairwise
from operator import mul
from typing import NamedTuple

from catalog.graph.axes.algebra import Axis, leaves, within
from catalog.graph.axes.operands import VIEWS, Operands, Shape
from catalog.graph.axes.propagation import Propagation
from catalog.graph.axes.signatures import POINTWISE, POINTWISE_LOSSES
from catalog.graph.axes.sizes import Size

# Relative attention pads its scores and views them anew, to shift each row on purpose.
_SKEWS = frozenset({"pad", "constant_pad_nd"})
_PROJECTIONS = frozenset({"linear", "addmm", "matmul", "mm", "bilinear"})


class Mistake(NamedTuple):
    op: int
    explanation: str


def scrambled_views(axes: Propagation) -> list[Mistake]:
    """A view is scrambled if it cuts a dimension up, and has one of that size in another place.

    (3, 5, 8) as (3, 2, 5, 4) is: the new 5 is made of pieces of the old 5 and the old 8.
    """
    ops, tensors = axes.document.ops, axes.tensors
    makers = {name: op for op in ops for name in op.outputs}
    weighted: set[Axis] = set()
    for tensor in tensors.values() if axes.splitting_views else ():
        for dim in axes.dims[tensor.name] if tensor.role == "parameter" else ():
            weighted.update(within(dim, weighted))
    # XLNet shifts its rows with no padding: it views the scores, drops a row, and views them again.
    viewed = (makers.get(op.inputs[0]) for op in ops if op.name in VIEWS and op.inputs)
    cuts = [
        op for op in viewed if op and op.name == "getitem" and [1, None, None] in (op.index or ())
    ]
    cuts = [op for op in cuts if op.inputs[0] in makers and makers[op.inputs[0]].name in VIEWS]
    shifted = {name for op in cuts for name in (op.inputs[0], *op.outputs)}
    found = []
    for at in axes.splitting_views:
        direct, result = ops[at].inputs[0], ops[at].outputs[0]
        first = direct
        while (maker := makers.get(first)) and maker.name in VIEWS | {"contiguous"}:
            first = maker.inputs[0]
        is_skew = maker is not None and (maker.name in _SKEWS or _adds_zeros(maker.inputs, axes))
        if is_skew or shifted & {direct, result} or result not in axes.activations:
            continue
        for source in (direct, first):
            before, after = (
                [(size or 0, weighted.issuperset(leaves(dim))) for size, dim in pairs if size != 1]
                for name in (source, result)
                for pairs in [zip(tensors[name].shape, axes.dims[name], strict=True)]
            )
            if size := _moved_size(before, after, is_one_view=source == direct):
                shapes = (tuple(tensors[name].shape) for name in (source, result))
                text = "views {} as {}, ".format(*shapes)
                found.append(
                    Mistake(at, f"{text}where the new {size} is made of other entries than before")
                )
                break
    return found


def _adds_zeros(inputs: list[str], axes: Propagation) -> bool:
    """Say whether a column of constants is among what was concatenated."""
    shapes = [axes.tensors[name].shape for name in inputs]
    is_cat = len(shapes) == 2 and len(shapes[0]) == len(shapes[1])
    return is_cat and any(
        shape[-1:] == [1] and name not in axes.activations
        for name, shape in zip(inputs, shapes, strict=True)
    )


# A dimension's size, and whether a weight lies along it.
_Extent = tuple[int, bool]


def _moved_size(before: list[_Extent], after: list[_Extent], *, is_one_view: bool) -> int | None:
    """Return the size of a dimension that a view seems to move, or None."""
    for old, new in _groups(before, after):
        cuts, new_cuts = (list(accumulate((size for size, _ in s), mul)) for s in (old, new))
        if len(old) < 2 or len(new) < 2:
            continue
        # Windows are put together and cut up another way on purpose, but channels are not.
        if not is_one_view and len({has_weight for _, has_weight in old}) == 1:
            continue
        spans = [(a, b) for a, b in pairwise([1, *new_cuts]) if any(a < c < b for c in cuts)]
        # A view that only joins the end of one dimension to those after it can be meant, as the
        # groups of a group norm are. It is wrong if a weight then takes that for the channels.
        is_across = (
            len(spans) > 1
            or any(a not in [1, *cuts] and b not in cuts for a, b in spans)
            or any(max(a, b) % min(a, b) for a in cuts for b in new_cuts)
        )
        if is_across:
            runs = {b // a for a, b in combinations([1, *cuts], 2)}
            moved = [size for size, _ in new if size in runs]
        else:
            moved = [size for size, has_weight in new if has_weight and (size, True) in old]
        if moved:
            return moved[0]
    return None


def _groups(
    before: list[_Extent], after: list[_Extent]
) -> Iterator[tuple[list[_Extent], list[_Extent]]]:
    """Yield the shortest runs of dimensions that hold the same entries before and after."""
    cuts, new_cuts = ([1, *accumulate((size for size, _ in s), mul)] for s in (before, after))
    for start, stop in pairwise(sorted(set(cuts) & set(new_cuts))):
        yield (
            before[cuts.index(start) : cuts.index(stop)],
            after[new_cuts.index(start) : new_cuts.index(stop)],
        )


def accidental_broadcasts(
    axes: Propagation, sizes: Callable[[str], Sequence[Size | None]]
) -> list[Mistake]:
    """(batch, 1) against (batch,) is an accident where the 1 is a layer's width or an input's.

    `a[:, None] - b` and `a.sum(1, keepdim=True) + b` make their column on purpose.
    """
    tensors = axes.tensors
    columns = {t.name for t in tensors.values() if t.role == "input" and t.shape[-1:] == [1]}
    # The tensor of which each one is a view, since `s - s.squeeze()` means all pairs.
    bases: dict[str, str] = {}
    found = []
    for at, op in enumerate(axes.document.ops):
        if not op.outputs or not op.inputs or at in axes.unknown:
            continue
        if op.name in VIEWS | {"squeeze", "getitem"}:
            bases[op.outputs[0]] = bases.get(op.inputs[0], op.inputs[0])
        if op.name in _PROJECTIONS and tensors[op.outputs[0]].shape[-1:] == [1]:
            if not axes.activations.issuperset(op.inputs):
                columns.add(op.outputs[0])
        elif not columns.isdisjoint(op.inputs):
            operands = Operands(op, tensors)
            if operands.name not in POINTWISE and op.name not in POINTWISE_LOSSES.split():
                continue
            if operands.result_shapes[0][-1:] == [1]:
                columns.add(op.outputs[0])
            for column in columns.intersection(op.inputs):
                for row in op.inputs:
                    rows = list(sizes(column)[:-1])
                    is_same = rows == list(sizes(row)) and None not in rows
                    if is_same and rows and bases.get(row) != column and row in axes.activations:
                        found.append(Mistake(at, _describe(operands, column, row)))
    return found


def _describe(op: Operands, column: str, row: str) -> str:
    shapes: list[Shape] = [op.shapes[op.inputs.index(name)] for name in (column, row)]
    return "broadcasts {} against {}, which pairs each row with every other".format(
        *map(tuple, shapes)
    )
