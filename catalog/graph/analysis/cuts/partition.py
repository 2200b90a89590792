"""Splits a row of segments into stages, so that the costliest stage costs as little as it can."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

_BISECTIONS = 40


class Segment(NamedTuple):
    cost: float
    # What each weight that it uses costs. A stage pays for a weight once.
    weights: Mapping[str, float]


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
    """Return where each stage but the first begins. Among the best splits, this is an even one."""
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
