"""Tells an edited argument from one that follows a tensor's size, as in `arange(length)`.

Where only the batch or the length differs, the axes show an edit. Where a width or an image's size
differs too, or a size is unknown, an argument follows if its numbers changed as some size did.
"""

import json
import math
import re
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

from catalog.graph.analysis.index import GraphIndex
from catalog.graph.axes.operands import MISFIT, SELECTS, Operands, Range, selections
from catalog.graph.document import DIMENSIONS, Op, Tensor

_WHOLE_NUMBER = re.compile(r"(?<![\w.])\d+(?![\w.])")
_NEVER_SIZES = DIMENSIONS | {"stride", "dilation", "groups", "exponent", "p", "ord", "alpha"}
# Arguments that may be computed from sizes. Any other follows a size only by being equal to it.
_EXTENTS = re.compile(r"size|shape|len|end|start|steps|pad|repeats|index|indices|key|^[nm\d]$")


def constant_sizes(index: GraphIndex, inputs: Iterable[str]) -> list[Any]:
    """Return the shapes of some inputs and of all weights, whatever the batch and length."""
    weights = sorted(str(t.shape) for t in index.document.tensors if t.role == "parameter")
    return [*map(index.axes.shape, inputs), *weights]


def resizes(index: GraphIndex, op: Op) -> list[Any] | None:
    """Return what an op does to sizes at any batch and length, or None if that is not known.

    That is its results' symbolic shapes, and where it slices a dimension of constant size.
    """
    shapes = [index.axes.shape(name) for name in op.outputs]
    if any(None in shape for shape in shapes):
        return None
    if op.name not in SELECTS or not all(isinstance(s, int) for s in shapes[0][-1:]):
        return shapes
    try:
        lasts = [item for s in selections(Operands(op, index.tensors)) for item in s[-1:]]
    except MISFIT:
        return None
    source = index.axes.shape(op.inputs[0])
    return [*shapes, *(r[:4] for r in lasts if isinstance(r, Range) and type(source[r.dim]) is int)]


class ChangedSizes:
    """Each (before, after) of a dimension that differs, in the tensors that were seen so far."""

    def __init__(self) -> None:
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

    def explain(self, op: str, key: str, before: Any, after: Any) -> bool:
        """Say whether an argument differs only as sizes do."""
        texts = json.dumps(before), json.dumps(after)
        if key in _NEVER_SIZES or _WHOLE_NUMBER.sub("#", texts[0]) != _WHOLE_NUMBER.sub(
            "#", texts[1]
        ):
            return False
        if op in ("getitem", "setitem") and _positions(before) != _positions(after):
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
        ratios = self._ratios
        return all(
            b - a in self._offsets
            or (
                a
                and any(
                    Fraction(b, a) / ratio in ratios for ratio in (Fraction(1), *ratios) if ratio
                )
            )
            for a, b in rest
        )


def _positions(index: Any) -> list[int]:
    """Return the plain numbers of an index, which pick one row where a slice takes a range."""
    return [item for item in (index if isinstance(index, list) else [index]) if type(item) is int]
