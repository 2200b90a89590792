"""Chooses the split points of a pipeline."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise, takewhile
from typing import Literal, NamedTuple, Protocol, get_args

from typing_extensions import TypedDict

from catalog.errors import InvalidInput
from catalog.graph.analysis import items
from catalog.graph.analysis.cuts import (
    Boundary,
    Crossings,
    CrossingTensor,
    least_width,
    total_bytes,
    within,
)
from catalog.graph.analysis.index import GraphIndex
from catalog.graph.answers import Listing
from catalog.graph.formatting import counted

# A cut that more tensors cross is used only where the costliest stage would otherwise cost this
# many times the least that it can.
_WORTH_A_WIDER_CUT = 1.25
_BISECTIONS = 40

# "time" is another name for "seconds".
Balance = Literal["params", "flops", "memory", "seconds", "time"]


class StageItem(TypedDict):
    """The ops from `first_op` to `last_op`. `cost` is in the unit that was balanced.

    `begins` is its first module, or "" for the first stage. `receives` are the tensors that cross
    into it, those that only pass through included.
    """

    begins: str
    first_op: int
    last_op: int
    cost: float
    params: int
    flops: int
    receives: list[CrossingTensor]
    bytes: int | None


class SharedWeight(TypedDict):
    """A parameter that several stages use. Each needs a copy, and the gradients add up."""

    name: str
    stages: list[int]


class StagesAnswer(Listing):
    """`split_points` are the modules before which to split, as `SplitPoint.BEGINNING` does.

    `batch` and `length` are the size at which a profile's costs were taken. The tensors that cross
    have the example's size.
    """

    items: list[StageItem]
    by: Balance
    batch: int | None
    length: int | None
    split_points: list[str]
    shared_weights: list[SharedWeight]
    notes: list[str]


class Segment(NamedTuple):
    cost: float
    # What each weight that it uses costs. A stage pays for a weight once.
    weights: Mapping[str, float]


class Costs(NamedTuple):
    """What each op costs, and each weight that a stage holds."""

    ops: Sequence[float]
    weights: Mapping[str, float]
    # The size that they hold for, where a profile gave them.
    batch: int | None = None
    length: int | None = None
    note: str | None = None


class Measurements(Protocol):
    """A profile."""

    def stage_costs(
        self, structure: GraphIndex, by: Balance, batch: int | None, length: int | None
    ) -> Costs: ...


def stages(
    structure: GraphIndex,
    count: int,
    by: Balance = "params",
    profile: Measurements | None = None,
    batch: int | None = None,
    length: int | None = None,
) -> StagesAnswer:
    if count < 1:
        raise InvalidInput(f"There must be at least 1 stage, not {count}.")
    costs = _costs(structure, by, profile, batch, length)
    crossings = Crossings(structure)
    chosen = _choose(structure, crossings, costs, count)
    names = [_split_point(structure, place) or "" for place in chosen]
    ops, params = structure.document.ops, _parameter_counts(structure)
    starts = [0, *(place.op for place in chosen)]
    begins, ends = ["", *names], [*starts[1:], len(ops)]
    held = _segments(structure, Costs([op.flops or 0 for op in ops], params), starts[1:])
    paid = _segments(structure, costs, starts[1:])
    notes = [costs.note] if costs.note else []
    if uncounted := sum(op.flops is None for op in ops):
        notes.append(f"The FLOPs of {counted(uncounted, 'op')} are unknown, and are left out.")
    return {
        "items": [
            {
                "begins": begins[at],
                "first_op": starts[at],
                "last_op": ends[at] - 1,
                "cost": cost_of([paid[at]]),
                "params": int(sum(held[at].weights.values())),
                "flops": int(held[at].cost),
                "receives": tensors,
                "bytes": total_bytes(tensors),
            }
            for at, tensors in enumerate(crossings.at(starts))
        ],
        "by": by,
        "batch": costs.batch,
        "length": costs.length,
        "split_points": names,
        "shared_weights": _shared_weights(held),
        "notes": notes,
        **items.listing(structure.document),
    }


def _costs(
    structure: GraphIndex,
    by: Balance,
    profile: Measurements | None,
    batch: int | None,
    length: int | None,
) -> Costs:
    ops = structure.document.ops
    if by == "params":
        return Costs([0] * len(ops), _parameter_counts(structure))
    if by == "flops":
        if batch or length:
            raise InvalidInput(
                "FLOPs are known only at the example's size. Balance by memory, or trace the "
                "model with inputs of the size that you want."
            )
        return Costs([op.flops or 0 for op in ops], {})
    if by not in get_args(Balance):
        raise InvalidInput(f"Stages balance by params, flops, memory or seconds, not by {by!r}.")
    if profile is None:
        raise InvalidInput(
            f"Balancing by {by} needs a profile. Make one with `catalog.profile` or --profile, or "
            "balance by params or flops."
        )
    return profile.stage_costs(structure, by, batch, length)


def _choose(
    structure: GraphIndex, crossings: Crossings, costs: Costs, count: int
) -> list[Boundary]:
    places = [place for place in crossings.boundaries if _split_point(structure, place)]
    if len(places) < count - 1:
        raise InvalidInput(
            f"This model splits into at most {counted(len(places) + 1, 'stage')}. A stage must "
            "begin with a module that runs once."
        )

    def segments(among: list[Boundary]) -> list[Segment]:
        return _segments(structure, costs, [place.op for place in among])

    good_enough = bottleneck(segments(places), count) * _WORTH_A_WIDER_CUT

    def is_enough(narrow: list[Boundary]) -> bool:
        return len(narrow) >= count - 1 and bottleneck(segments(narrow), count) <= good_enough

    narrow = within(places, least_width(places, is_enough))
    return [narrow[start - 1] for start in partition(segments(narrow), count)]


def _split_point(structure: GraphIndex, place: Boundary) -> str | None:
    """A split point marks a module's `forward`, so one that runs twice would split twice."""
    return next((name for name in place.beginning if structure.modules[name].calls == 1), None)


def _segments(structure: GraphIndex, costs: Costs, positions: list[int]) -> list[Segment]:
    ops = structure.document.ops
    # A quantized layer's packed weights are no op's operands, so they go with the layer's ops.
    unread = costs.weights.keys() - {name for op in ops for name in op.used}
    packed = {
        module.path: [name for name in module.owns.values() if name in unread]
        for module in structure.document.modules
    }
    return [
        Segment(
            sum(costs.ops[start:end]),
            {
                name: costs.weights[name]
                for op in ops[start:end]
                for name in (*op.used, *packed[op.module])
                if name in costs.weights
            },
        )
        for start, end in pairwise([0, *positions, len(ops)])
    ]


def _parameter_counts(structure: GraphIndex) -> dict[str, float]:
    return {
        tensor.name: math.prod(size or 0 for size in tensor.shape)
        for tensor in structure.document.tensors
        if tensor.role == "parameter"
    }


def _shared_weights(held: list[Segment]) -> list[SharedWeight]:
    users: dict[str, list[int]] = defaultdict(list)
    for stage, segment in enumerate(held):
        for name in segment.weights:
            users[name].append(stage)
    return [{"name": name, "stages": found} for name, found in users.items() if len(found) > 1]


def running_costs(segments: Iterable[Segment]) -> Iterator[float]:
    """Yield the cost of a stage as it takes in each segment."""
    paid: set[str] = set()
    total = 0.0
    for cost, weights in segments:
        total += cost + sum(price for name, price in weights.items() if name not in paid)
        paid.update(weights)
        yield total


def cost_of(segments: Iterable[Segment]) -> float:
    return max(running_costs(segments), default=0.0)


def bottleneck(segments: Sequence[Segment], count: int) -> float:
    """Return the least that the costliest of `count` stages can cost."""
    low, high = 0.0, cost_of(segments) * (1 + 1e-9)
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        if _greedy_ends(segments, middle, count)[-1] == len(segments):
            high = middle
        else:
            low = middle
    # Sums differ in their last digits when they are taken from the other end.
    return high * (1 + 1e-9)


def partition(segments: Sequence[Segment], count: int) -> list[int]:
    """Return where each stage but the first begins. Among the best splits, this is an even one.

    Costs of 9, 1, 1, 1, 1 in three stages give [1, 3]. The 9 must stand alone, and the rest is
    halved, though [1, 2] would have the same costliest stage.
    """
    limit = bottleneck(segments, count)
    size = len(segments)
    from_the_end = _greedy_ends(segments[::-1], limit, count)
    # What all the segments from each one on would cost as one stage.
    rest = [*running_costs(reversed(segments))][::-1]
    starts = [0]
    for remaining in range(count - 1, 0, -1):
        start = starts[-1]
        costs = running_costs(segments[at] for at in range(start, size - remaining))
        ends = dict(enumerate(takewhile(lambda cost: cost <= limit, costs), start + 1))
        earliest = max(start + 1, size - from_the_end[remaining - 1])
        share = rest[start] / (remaining + 1)
        misses = [(abs(cost - share), end) for end, cost in ends.items() if end >= earliest]
        starts.append(min(misses)[1] if misses else earliest)
    return starts[1:]


def _greedy_ends(segments: Sequence[Segment], limit: float, count: int) -> list[int]:
    """Return where each of `count` stages ends, if each takes all that fits in `limit`."""
    ends = []
    end = 0
    for _ in range(count):
        for total in running_costs(segments[at] for at in range(end, len(segments))):
            if total > limit:
                break
            end += 1
        ends.append(end)
    return ends
