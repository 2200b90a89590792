"""Follows the ranges of a concatenation through the ops after it, so that a slice of one part is
not said to depend on the others.

An op whose result has several ranges becomes one node for each. `cat([a, b]).relu()[:4]` has two
nodes for `cat`, two for `relu` and one for the slice, which reads only the first `relu`. Wherever
ranges are mixed or not known, a node reads all of the tensor.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from math import prod
from typing import NamedTuple

from catalog.graph.axes.operands import (
    CATS,
    MISFIT,
    SELECTS,
    VIEWS,
    NoRule,
    Operands,
    Pick,
    Range,
    Selection,
    selections,
)
from catalog.graph.axes.signatures import POINTWISE, SIGNATURES
from catalog.graph.document import Document, Op, Tensor

_REGROUPS = VIEWS | {"squeeze", "unsqueeze"}
_FOLLOWED = SELECTS | CATS | _REGROUPS | {"expand", *SIGNATURES}
# A loop that appends and slices would have nodes with the square of its steps.
_EXTRA_NODES_FOR_AN_OP, _EXTRA_NODES = 4, 10_000


@dataclass
class Nodes:
    """The forward pass in execution order, with one or more nodes for each op."""

    ops: list[int] = field(default_factory=list)
    # For each node: the nodes that feed it, and the tensors that it reads all or part of.
    sources: list[list[int]] = field(default_factory=list)
    reads: list[list[str]] = field(default_factory=list)
    # The nodes that made each tensor.
    makers: dict[str, list[int]] = field(default_factory=dict)


class _Read(NamedTuple):
    tensor: str
    # The node that made the part that is read. None for all of the tensor.
    node: int | None = None


class _Ranges(NamedTuple):
    """A tensor cut along one dimension at `stops`, with what each range reads."""

    dim: int
    stops: list[int]
    reads: list[tuple[_Read, ...]]

    def at(self, index: int) -> tuple[_Read, ...]:
        return self.reads[bisect_right(self.stops, index)]


def forward_nodes(document: Document, tensors: Mapping[str, Tensor]) -> Nodes:
    nodes = Nodes()
    makers = nodes.makers
    followed = _ops_before_slices(document, tensors)
    ranged: dict[str, _Ranges] = {}

    def add(at: int, reads: tuple[_Read, ...]) -> int:
        sources = (makers.get(name, ()) if node is None else (node,) for name, node in reads)
        nodes.ops.append(at)
        nodes.sources.append(list({node: None for found in sources for node in found}))
        nodes.reads.append(list({read.tensor: None for read in reads}))
        return len(nodes.ops) - 1

    limit = _EXTRA_NODES + (1 + _EXTRA_NODES_FOR_AN_OP) * len(document.ops)
    for at, op in enumerate(document.ops):
        results = None
        if at in followed and len(nodes.ops) < limit:
            results = _results(Operands(op, tensors), ranged)
        if results is None:
            used, made = op.used, [len(nodes.ops)]
            nodes.ops.append(at)
            nodes.sources.append(list({n: None for name in used for n in makers.get(name, ())}))
            nodes.reads.append(used)
            for name in op.outputs:
                makers[name] = made
            continue
        for name, result in zip(op.outputs, results, strict=True):
            own = {reads: add(at, reads) for reads in dict.fromkeys(result.reads)}
            makers[name] = list(own.values())
            if len(own) > 1:
                ranged[name] = result._replace(reads=[(_Read(name, own[r]),) for r in result.reads])
    return nodes


def _ops_before_slices(document: Document, tensors: Mapping[str, Tensor]) -> set[int]:
    """Return the ops on a way from a concatenation to a slice. Most models have none."""
    ops = document.ops
    joined: set[str] = set()
    after = []
    for at, op in enumerate(ops):
        if (op.name in CATS or not joined.isdisjoint(op.inputs)) and _can_follow(op, tensors):
            joined.update(op.outputs)
            after.append(at)
    sliced: set[str] = set()
    found = set()
    for at in reversed(after):
        op = ops[at]
        is_slice = op.name in SELECTS and (
            len(op.outputs) > 1 or _count(tensors[op.outputs[0]]) != _count(tensors[op.inputs[0]])
        )
        if is_slice or not sliced.isdisjoint(op.outputs):
            sliced.update(op.inputs)
            found.add(at)
    return found


def _count(tensor: Tensor) -> int:
    return prod(size or 0 for size in tensor.shape)


def _can_follow(op: Op, tensors: Mapping[str, Tensor]) -> bool:
    name = op.name.strip("_")
    if name not in _FOLLOWED or op.reads is not None or not op.outputs or not op.inputs:
        return False
    # What a product with a weight makes is its layer's own, so ranges end there.
    return name in POINTWISE or all(tensors[given].role != "parameter" for given in op.inputs)


def _results(op: Operands, ranged: dict[str, _Ranges]) -> list[_Ranges] | None:
    """Return the ranges of each result, or None where the op is one node."""
    given = [ranged.get(name) for name in op.inputs]
    if op.outputs != op.op.outputs or not (op.name in CATS or any(given)):
        return None
    try:
        op.check()
        if op.name in CATS:
            results = [_joined(op, given)]
        elif op.name in SELECTS and given[0] and len(given) == 1:
            pairs = zip(selections(op), op.result_shapes, strict=True)
            results = [_selected(given[0], selection, shape) for selection, shape in pairs]
        elif op.name in _REGROUPS and given[0] and len(given) == 1:
            results = [_regrouped(given[0], op.shapes[0], op.result_shapes[0])]
        elif op.name == "expand" and given[0]:
            added = len(op.result_shapes[0]) - len(op.shapes[0])
            results = [given[0]._replace(dim=given[0].dim + added)]
        else:
            results = _by_signature(op, given)
        for result, shape in zip(results, op.result_shapes, strict=True):
            if len(result.reads) > 1 and shape[result.dim] != result.stops[-1]:
                raise NoRule
    except MISFIT:
        return None
    return results


def _joined(op: Operands, given: list[_Ranges | None]) -> _Ranges:
    dim = op.joined_dim()
    stops: list[int] = []
    reads: list[tuple[_Read, ...]] = []
    for name, shape, inner in zip(op.inputs, op.shapes, given, strict=True):
        start = stops[-1] if stops else 0
        if 0 in shape:
            continue
        if op.name == "stack":
            stops.append(start + 1)
            reads.append((_Read(name),))
        else:
            inner = (
                inner
                if inner and inner.dim == dim
                else _Ranges(dim, [shape[dim]], [(_Read(name),)])
            )
            stops += [start + stop for stop in inner.stops]
            reads += inner.reads
    if not reads:
        raise NoRule
    return _Ranges(dim, stops, reads)


def _selected(source: _Ranges, selection: Selection, shape: list[int]) -> _Ranges:
    kept = [item for item in selection if not isinstance(item, Pick)]
    sizes = [len(range(*item[1:4])) if isinstance(item, Range) else 1 for item in kept]
    if sizes != shape or 0 in shape or not all(i is None or isinstance(i, Range) for i in kept):
        raise NoRule
    item = next(i for i in selection if isinstance(i, Range | Pick) and i.dim == source.dim)
    if isinstance(item, Pick):
        return _Ranges(0, [1], [source.at(item.entry)])
    taken = range(item.start, item.stop, item.step)
    first, last = (bisect_right(source.stops, index) for index in (taken[0], taken[-1]))
    counts = [bisect_left(taken, stop) for stop in source.stops[first : last + 1]]
    stops = sorted(set(counts))
    return _Ranges(kept.index(item), stops, [source.at(taken[stop - 1]) for stop in stops])


def _regrouped(source: _Ranges, before: list[int], after: list[int]) -> _Ranges:
    """The ranges stay if a dimension of the view starts where theirs does, and they fit it."""
    outer, inner = prod(before[: source.dim]), prod(before[source.dim + 1 :])
    for dim, size in enumerate(after):
        step = prod(after[dim + 1 :])
        starts_there = size > 1 and prod(after[:dim]) == outer and prod(after) == prod(before)
        if starts_there and all(stop * inner % step == 0 for stop in source.stops):
            return _Ranges(dim, [stop * inner // step for stop in source.stops], source.reads)
    raise NoRule


def _by_signature(op: Operands, given: list[_Ranges | None]) -> list[_Ranges]:
    signature = SIGNATURES[op.name](op)
    operands = list(zip(op.inputs, signature.inputs, given, strict=True))
    label = next(labels[ranges.dim] for _, labels, ranges in operands if ranges)
    # An older document does not say whether `dim` was counted under vmap.
    is_unsure = op.op.vmap_levels is None and (
        signature.mixed or any(label not in signature.outputs[0] for label in signature.inputs[0])
    )
    if label in signature.mixed or is_unsure:
        raise NoRule
    aligned = [
        (name, ranges if ranges and labels[ranges.dim] == label else None)
        for name, labels, ranges in operands
    ]
    stops = sorted({stop for _, ranges in aligned if ranges for stop in ranges.stops})
    reads = [
        tuple(read for name, r in aligned for read in (r.at(start) if r else (_Read(name),)))
        for start, _ in pairwise([0, *stops])
    ]
    return [_Ranges(list(labels).index(label), stops, reads) for labels in signature.outputs]
