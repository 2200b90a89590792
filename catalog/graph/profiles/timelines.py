"""Works out a timeline at one size."""

from itertools import accumulate

from catalog.graph.profiles.document import Size, Timeline


def block_bytes(timeline: Timeline, size: Size) -> list[int]:
    """Return the bytes of each allocation."""
    batch, length = size.batch or 0, size.length or 0
    terms = [b * length**power for power in range(3) for b in (1, batch)]
    values = [
        max(0, round(sum(c * term for c, term in zip(polynomial, terms, strict=False))))
        for polynomial in timeline.bytes
    ]
    return [values[allocation.size] for allocation in timeline.allocations]


def live_bytes(timeline: Timeline, blocks: list[int], part: str | None = None) -> list[int]:
    """Return the bytes in use just after each allocation, and last, at the end of the pass."""
    changes = [0] * (len(blocks) + 1)
    for position, (allocation, count) in enumerate(zip(timeline.allocations, blocks, strict=True)):
        if part is None or allocation.part == part:
            changes[position] += count
            if allocation.freed is not None:
                changes[allocation.freed] -= count
    return list(accumulate(changes))


def size_text(size: Size) -> str:
    named = [f"{name} {n}" for name, n in (("batch", size.batch), ("length", size.length)) if n]
    return ", ".join(named) or "the example's size"
