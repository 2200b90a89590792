"""Tells an edited argument from one that follows a tensor's size, as in `arange(length)`.

A document holds an argument's value, and not the expression that gave it. Where only the batch or
the length differs, the axes say whether an op gives another result at one size. That settles an
argument which is the result's shape. Any other follows if its numbers changed as some size did.
"""

import json
import math
import re
from collections.abc import Iterable
from fractions import Fraction
from functools import cached_property
from typing import Any

from catalog.graph.analysis.diff.op_match import OpMatch
from catalog.graph.analysis.index import GraphIndex
from catalog.graph.axes.operands import MISFIT, SELECTS, Operands, Range, selections
from catalog.graph.document import DIMENSIONS, Op, Tensor
from catalog.graph.format import canonical

_WHOLE_NUMBER = re.compile(r"(?<![\w.])\d+(?![\w.])")
_NEVER_SIZES = DIMENSIONS | {"stride", "dilation", "groups", "exponent", "p", "ord", "alpha"}
# Arguments that may be computed from sizes. Any other follows a size only by being equal to it.
_EXTENTS = re.compile(r"size|shape|len|end|start|steps|pad|repeats|index|indices|key|^[nm\d]$")


class ChangedSizes:
    """Each (before, after) of a dimension that differs, in the tensors that were seen so far."""

    def __init__(self, match: OpMatch) -> None:
        self._a, self._b, self._inputs = match.a.index, match.b.index, match.inputs
        self._pairs: set[tuple[int, int]] = set()
        self._offsets: set[int] = set()
        self._ratios: set[Fraction] = set()

    def add(self, first: Iterable[Tensor], second: Iterable[Tensor]) -> None:
        for before, after in zip(first, second, strict=False):
            # Code also compares with a count of elements, as in `mask.sum() == mask.numel()`.
            counts = [math.prod(size or 0 for size in t.shape) for t in (before, after)]
            self._pairs.add((counts[0], counts[1]))
            for old, new in zip(before.shape[::-1], after.shape[::-1], strict=False):
                if old is not None and new is not None and old != new:
                    self._pairs.add((old, new))
                    self._offsets.add(new - old)
                    self._ratios.update([Fraction(new, old)] if old else [])

    def explain(self, before: Op, after: Op, key: str, was: Any, now: Any) -> bool:
        """Say whether the argument `key` of two ops differs only as sizes do.

        With the batch going from 2 to 3, and `x` of shape (batch, 8, 4):

            x.view(2, 32)   x.view(3, 32)      yes: both results are (batch, 32)
            x.view(2, 32)   x.view(3, 16, 2)   no: the results differ at any batch
            x[:, 2:4]       x[:, 3:5]          no: the batch cannot move a slice of the 8
            x / 2           x / 3              yes: the axes cannot tell, and 2 became 3
        """
        name = canonical.op_name(after)
        if self._axes_know(before, after):
            if _results(self._a, before) != _results(self._b, after):
                return False
            if name == "reshape":
                return True
            slices = _constant_slices(self._a, before), _constant_slices(self._b, after)
            for old, new in zip(*slices, strict=False):
                if len(old) == len(new) and old != new:
                    return False
                # `table[limit - length :]` grows at its start. A write's result hides its size.
                if old.stop == new.stop and name != "setitem":
                    self._pairs.add((old.start, new.start))
        return self._numbers_follow(name, key, was, now)

    @cached_property
    def _only_batch_or_length_differs(self) -> bool:
        first = _constant_sizes(self._a, self._inputs.keys())
        return first == _constant_sizes(self._b, self._inputs.values())

    def _axes_know(self, before: Op, after: Op) -> bool:
        if not (before.outputs and after.outputs and self._only_batch_or_length_differs):
            return False
        shapes = [*_results(self._a, before), *_results(self._b, after)]
        return not any(None in shape for shape in shapes)

    def _numbers_follow(self, op: str, key: str, was: Any, now: Any) -> bool:
        texts = json.dumps(was), json.dumps(now)
        forms = {_WHOLE_NUMBER.sub("#", text) for text in texts}
        if key in _NEVER_SIZES or len(forms) > 1:
            return False
        if op in ("getitem", "setitem") and _positions(was) != _positions(now):
            return False
        olds, news = ([int(n) for n in _WHOLE_NUMBER.findall(text)] for text in texts)
        rest = [
            (a, b) for a, b in zip(olds, news, strict=True) if a != b and (a, b) not in self._pairs
        ]
        if op == "reshape":
            # Its size follows its input's. It was edited if the same elements are grouped anew.
            return not rest or math.prod(a for a, _ in rest) != math.prod(b for _, b in rest)
        if not _EXTENTS.search(key):
            return not rest
        return all(new - old in self._offsets or self._is_scaled(old, new) for old, new in rest)

    def _is_scaled(self, old: int, new: int) -> bool:
        """Say whether a number grew as one size did, or as the product of two."""
        if not old:
            return False
        factors = (Fraction(1), *filter(None, self._ratios))
        return any(Fraction(new, old) / factor in self._ratios for factor in factors)


def _constant_sizes(index: GraphIndex, inputs: Iterable[str]) -> list[Any]:
    """Return the shapes of some inputs and of all weights, whatever the batch and length."""
    weights = sorted(str(t.shape) for t in index.document.tensors if t.role == "parameter")
    return [*map(index.symbolic_shape, inputs), *weights]


def _results(index: GraphIndex, op: Op) -> list[list[int | str | None]]:
    return [index.symbolic_shape(name) for name in op.outputs]


def _constant_slices(index: GraphIndex, op: Op) -> list[range]:
    """Return the entries that an op takes of each dimension whose size is constant."""
    if op.name not in {*SELECTS, "setitem"}:
        return []
    try:
        taken = [item for result in selections(Operands(op, index.tensors)) for item in result]
    except MISFIT:
        return []
    source = index.symbolic_shape(op.inputs[0])
    return [
        range(item.start, item.stop, item.step)
        for item in taken
        if isinstance(item, Range) and isinstance(source[item.dim], int)
    ]


def _positions(index: Any) -> list[int]:
    """Return the plain numbers of an index, which pick one row where a slice takes a range."""
    return [item for item in (index if isinstance(index, list) else [index]) if type(item) is int]
