"""Where a model can be cut: the places between modules, and the tensors that cross each."""

import math
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from typing_extensions import TypedDict

from catalog.errors import InvalidInput
from catalog.graph.analysis import items
from catalog.graph.analysis.index import GraphIndex
from catalog.graph.answers import Listing, TensorItem
from catalog.graph.document import Tensor


class CrossingTensor(TensorItem):
    """A tensor that is there before a cut and needed after it.

    An `auxiliary` one depends on no parameter and no floating-point input: a mask, or positions.
    `bytes` is null where its shape is not known.
    """

    bytes: int | None
    auxiliary: bool


class CutItem(TypedDict):
    """The place just before op `op`, where the module `after` has ended or `before` begins.

    `bytes` is null where that of a tensor is.
    """

    op: int
    after: str | None
    before: str | None
    tensors: list[CrossingTensor]
    bytes: int | None


class CutsAnswer(Listing):
    """Cuts in execution order, each crossed by at most `max_tensors` that are not auxiliary."""

    items: list[CutItem]
    max_tensors: int


class Boundary(NamedTuple):
    """The place just before an op, where a module's call ends or begins."""

    op: int
    after: str | None
    # The modules that begin here, outermost first.
    beginning: list[str]
    # How many tensors cross, without the auxiliary ones.
    width: int


class Crossings:
    """Each tensor crosses every place from the op that makes it to the last that needs it."""

    def __init__(self, structure: GraphIndex) -> None:
        self._structure = structure
        document = structure.document
        self._main = {
            tensor.name
            for tensor in document.tensors
            if tensor.role == "parameter" or (tensor.role == "input" and "float" in tensor.dtype)
        }
        last_use: dict[str, int] = {}
        for index, op in enumerate(document.ops):
            last_use.update(dict.fromkeys((*op.inputs, *op.used), index))
            if not self._main.isdisjoint(op.used):
                self._main.update(op.outputs)
        last_use.update(dict.fromkeys(document.outputs, len(document.ops)))
        self._spans = {
            name: (structure.producers.get(name, -1) + 1, last)
            for name, last in last_use.items()
            if name in structure.producers or structure.tensors[name].role == "input"
        }
        self.boundaries = list(self._boundaries())

    def at(self, positions: list[int]) -> Iterator[list[CrossingTensor]]:
        """Yield the tensors that cross each of some ascending positions."""
        waiting = sorted(self._spans, key=lambda name: -self._spans[name][0])
        live: list[str] = []
        for position in positions:
            while waiting and self._spans[waiting[-1]][0] <= position:
                live.append(waiting.pop())
            live = [name for name in live if self._spans[name][1] >= position]
            yield [self._item(name) for name in sorted(live, key=lambda n: n not in self._main)]

    def usual_width(self) -> int:
        """Return the fewest tensors at which the cuts leave no half of the model in one piece."""
        count = len(self._structure.document.ops)

        def is_enough(cuts: list[Boundary]) -> bool:
            ends = [0, *(cut.op for cut in cuts), count]
            return max(b - a for a, b in pairwise(ends)) <= count / 2

        return least_width(self.boundaries, is_enough)

    def _item(self, name: str) -> CrossingTensor:
        tensor = self._structure.tensors[name]
        return {
            **items.tensor_item(tensor),
            "bytes": tensor_bytes(tensor),
            "auxiliary": name not in self._main,
        }

    def _boundaries(self) -> Iterator[Boundary]:
        changes: dict[int, int] = defaultdict(int)
        for name, (first, last) in self._spans.items():
            if name in self._main and first <= last:
                changes[first] += 1
                changes[last + 1] -= 1
        calls, stacks = self._structure.calls.calls, self._structure.calls.stacks
        # Leave out the root, and containers that are never called, such as a ModuleList.
        real = {at for at, call in enumerate(calls) if call.path and call.module.calls}
        width = changes[0]
        for position, (old, new) in enumerate(pairwise(stacks), 1):
            width += changes[position]
            ended = [calls[at].path for at in old if at in real and at not in new]
            begun = [calls[at].path for at in new if at in real and at not in old]
            if ended or begun:
                yield Boundary(position, next(iter(ended), None), begun, width)


def within(boundaries: Sequence[Boundary], width: int) -> list[Boundary]:
    return [boundary for boundary in boundaries if boundary.width <= width]


def least_width(boundaries: Sequence[Boundary], is_enough: Callable[[list[Boundary]], bool]) -> int:
    """Return the least width within which the boundaries are enough, or else the largest."""
    widths = sorted({max(1, boundary.width) for boundary in boundaries}) or [1]
    at = bisect_left(widths[:-1], True, key=lambda width: is_enough(within(boundaries, width)))
    return widths[at]


def cuts(structure: GraphIndex, max_tensors: int | None = None) -> CutsAnswer:
    if max_tensors is not None and max_tensors < 1:
        raise InvalidInput(f"max_tensors must be at least 1, not {max_tensors}.")
    crossings = Crossings(structure)
    limit = max_tensors or crossings.usual_width()
    places = within(crossings.boundaries, limit)
    return {
        "items": [
            {
                "op": place.op,
                "after": place.after,
                "before": next(iter(place.beginning), None),
                "tensors": tensors,
                "bytes": total_bytes(tensors),
            }
            for place, tensors in zip(places, crossings.at([p.op for p in places]), strict=True)
        ],
        "max_tensors": limit,
        **items.listing(structure.document),
    }


def tensor_bytes(tensor: Tensor) -> int | None:
    if None in tensor.shape:
        return None
    bits = re.search(r"\d+", tensor.dtype)
    width = int(bits[0]) if bits else 8
    # A weight of under 8 bits is packed. Such a dtype as float4_e2m1fn_x2 names its byte.
    if width < 8 and (tensor.role != "parameter" or "x" in tensor.dtype):
        width = 8
    return math.prod(size or 0 for size in tensor.shape) * width // 8


def total_bytes(tensors: list[CrossingTensor]) -> int | None:
    sizes = [tensor["bytes"] for tensor in tensors]
    return None if None in sizes else sum(size or 0 for size in sizes)
