"""Sums that stand in for activations, and the search through them for the op at fault."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import accumulate
from operator import mul
from typing import NamedTuple

import torch
from torch import Tensor, nn

from catalog.graph.analysis import effects
from catalog.graph.document import Document, Op
from catalog.graph.graph import Graph
from catalog.tracer._torch import no_modes
from catalog.tracer.containers import inner_tensors

# By the size of an axis, which of its indexes an experiment left alone: {3: [True, False, False]}.
Unchanged = dict[int, Tensor]
# Names an op in any run of one model, though the experts that run before it may differ.
OpKey = tuple[str, str | None, str, int]


class Sums(NamedTuple):
    """For each dimension of a tensor, one weighted sum for each index along it.

    The weights are random, since a plain sum is constant after a softmax or a norm.
    """

    shape: tuple[int, ...]
    along: list[Tensor]
    norm: float
    has_nan: bool
    has_infinity: bool


def plain_values(tensor: Tensor) -> Tensor | None:
    """Return a tensor as dense real floats, or None for one that has no such form."""
    if tensor.is_meta or tensor.is_nested or tensor.layout is not torch.strided:
        return None
    if not tensor.numel() or inner_tensors(tensor):
        return None
    values = tensor.dequantize() if tensor.is_quantized else tensor.detach()
    if values.is_complex():
        values = values.real + values.imag
    return values if values.dtype is torch.float64 else values.float()


@cache
def _noise() -> Tensor:
    generator = torch.Generator().manual_seed(0)
    # A prime length, so that the pattern does not repeat in step with any dimension.
    return torch.randn(65521, generator=generator, dtype=torch.float32, device="cpu")


def weighted(values: Tensor) -> Tensor:
    """Multiply each element by a random weight, which is the same in every call."""
    noise, count = _noise().to(values.device), values.numel()
    weights = noise if count <= len(noise) else noise.repeat(count // len(noise) + 1)
    return values * weights[:count].view(values.shape)


def sums_of(tensor: Tensor) -> Sums | None:
    with no_modes():
        if isinstance(tensor, nn.Parameter) or (values := plain_values(tensor)) is None:
            return None
        # Squashed, or a mask's -1e9 would drown every other value.
        squashed = torch.atleast_1d(values.nan_to_num().asinh())
        terms, dims = weighted(squashed)[None], range(1, squashed.dim() + 1)
        along = [terms.sum([0, *(d for d in dims if d != dim)]).cpu() for dim in dims]
        norm = float(squashed.double().norm())
        has_nan, has_infinity = bool(values.isnan().any()), bool(values.isinf().any())
        return Sums(tuple(values.shape), along, norm, has_nan, has_infinity)


def changes(before: Sums, after: Sums) -> list[Tensor]:
    """For each dimension, how far each slice along it moved, as a share of a typical slice."""
    norm = max(before.norm, after.norm) or 1.0
    pairs = zip(before.along, after.along, strict=True)
    return [(a.double() - b.double()).abs() * math.sqrt(len(a)) / norm for a, b in pairs]


def comparable_changes(before: Sums | None, after: Sums | None) -> list[Tensor] | None:
    """Return the `changes`, or None if a side is missing, has NaN or has another shape."""
    if not before or not after or before.shape != after.shape or before.has_nan or after.has_nan:
        return None
    return changes(before, after)


def largest(moved: list[Tensor]) -> float:
    return max(float(each.max()) for each in moved)


def leakage(moved: Iterable[Tensor], unchanged: Unchanged) -> float:
    """Return how far the slices moved that should not have, in the layout that best explains it.

    A dimension may be a product, such as batch times heads. With sample 0 of three unchanged, the
    changes [0, 0, 1, 1, 1, 1] and [0, 1, 1, 0, 1, 1] both give 0, and [0, 1, 1, 1, 1, 1] gives 1.
    """
    return min(
        (
            float(along.view(outer, size, -1)[:, kept].max())
            for along in moved
            for size, kept in unchanged.items()
            if len(along) % size == 0
            for outer in _divisors(len(along) // size)
        ),
        default=math.inf,
    )


def _divisors(number: int) -> set[int]:
    small = [n for n in range(1, math.isqrt(number) + 1) if number % n == 0]
    return {*small, *(number // n for n in small)}


def op_keys(document: Document) -> Iterator[OpKey]:
    seen: Counter[tuple[str, str | None, str]] = Counter()
    for op in document.ops:
        line = op.module, op.source, op.name
        yield *line, seen[line]
        seen[line] += 1


def start_of_leak(
    before: Graph, after: Graph, output: str, unchanged: Unchanged, tolerance: float
) -> int | None:
    """Return the index in `before` of the op at which a change got to where it should not.

    Both graphs keep sums. The walk goes back from the output through tensors that moved where
    they should not have. So it never comes to the raw scores of a sound attention block, which
    do move before they are masked. With nothing `unchanged`, the runs differ in length, and the
    walk ends at the op that pooled it away.
    """
    ops, producers = before.ops, before.structure.producers
    twins = dict(zip(op_keys(after.document), after.ops, strict=True))
    keys = list(op_keys(before.document))

    def leaks(name: str) -> bool:
        at = producers[name]
        twin = twins.get(keys[at])
        other = dict(zip(ops[at].outputs, twin.outputs if twin else (), strict=False)).get(name)
        old, new = before.kept.get(name), after.kept.get(other or "")
        if old is None or new is None or old.shape != new.shape:
            return bool(unchanged)
        moved = changes(old, new)
        least = min(largest(moved), leakage(moved, unchanged), _leading(moved, unchanged))
        return least > tolerance

    pending = next(
        [o.tensor, *o.reads] for o in before.document.named_outputs or () if o.name == output
    )
    seen, found = set(), set()
    while pending:
        name = pending.pop()
        if name in producers and name not in seen:
            seen.add(name)
            op, is_leaking = ops[producers[name]], leaks(name)
            if is_leaking:
                found.add(producers[name])
            if is_leaking or op.name == "pad":  # Padding on the left shifts a leak out of sight.
                pending += op.used
    suspects = [at for at in sorted(found) if not _only_splits_or_joins(before, ops[at])]
    return next(iter(suspects), None)


def _leading(moved: list[Tensor], unchanged: Unchanged) -> float:
    """As `leakage`, for a length that was padded or cut: how far its first positions moved."""
    counts = {size: int(kept.sum()) for size, kept in unchanged.items() if kept[:2].all()}
    return min(
        (
            float(along[:n].max())
            for along in moved
            for size, n in counts.items()
            if n < len(along) < 2 * size
        ),
        default=math.inf,
    )


def _only_splits_or_joins(graph: Graph, op: Op) -> bool:
    """Tell (3, 12) to (3, 3, 4), which moves nothing, from (3, 5) viewed as (5, 3)."""
    if op.name not in ("view", "reshape", "unflatten", "flatten", "contiguous"):
        return op.name in ("transpose", "permute")
    shapes = (graph.structure.tensors[name].shape for name in (op.inputs[0], op.outputs[0]))
    old, new = (set(accumulate(filter(None, shape), mul)) for shape in shapes)
    return old <= new or new <= old


def start_of_non_finite(graph: Graph) -> tuple[str, int] | None:
    """Return an output that has NaN or infinity, and the op that started what reaches it.

    Infinities that were written out, as a mask's are, start nothing, and neither does an input.
    """
    index = graph.structure
    activations = effects.activation_ops(index)
    # The op behind each tensor that has NaN, and each that has infinity. None if it is meant.
    nans: dict[str, int | None] = {}
    infinities: dict[str, int | None] = {}
    for tensor in graph.tensors:
        if tensor.name not in index.producers and (sums := graph.kept.get(tensor.name)):
            if sums.has_nan and tensor.role == "input":
                nans[tensor.name] = None
            if sums.has_infinity:
                infinities[tensor.name] = None
    for at, op in enumerate(graph.ops):
        from_nans = [nans[name] for name in op.used if name in nans]
        from_infinities = [infinities[name] for name in op.used if name in infinities]
        starts = [start for start in (*from_nans, *from_infinities) if start is not None]
        is_written = any(value in ("inf", "-inf") for value in op.arguments.values())
        is_meant = from_infinities or is_written or at not in activations
        for name in op.outputs:
            sums = graph.kept.get(name)
            if sums and sums.has_nan:
                nans[name] = next(iter(starts), None if from_nans else at)
            if sums and sums.has_infinity:
                infinities[name] = next(iter(starts), None if is_meant else at)
    for output in graph.document.named_outputs or ():
        for start in (nans.get(output.tensor), infinities.get(output.tensor)):
            if start is not None:
                return output.name, start
    return None
