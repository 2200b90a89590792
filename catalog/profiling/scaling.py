"""Turns runs at a few sizes into a timeline for any size, and checks it at one more.

Each block's bytes are affine in the batch and quadratic in the length. The peak is not, since it
moves from one op to another as they grow, so it is the blocks that are fitted.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache

from catalog.graph.profiles.document import Allocation, Dimension, Scaling, Size, Timeline
from catalog.graph.profiles.timelines import block_bytes, live_bytes, size_text
from catalog.profiling.allocations import Block
from catalog.profiling.runs import Run, peak_of
from catalog.profiling.subject import reason_of
from catalog.settings.sources import ProfileSettings

# Batch 1 is no guide to others: many a reshape is then a view, and not a copy.
_BATCHES = (2, 3)
# Fused attention pads lengths to a multiple of 32. Shorter steps suit a model with few positions.
_LENGTH_STEPS = (32, 8)
# Fakes cost nothing, so their check is far from the fit. A real run's must be affordable.
_FAKE_CHECK = Size(16, 512)
_REAL_CHECK_BATCH = 4


class _DoesNotScaleError(Exception):
    pass


def exact_timeline(run: Run) -> Timeline:
    return _timeline(run.blocks, ((float(block.bytes),) for block in run.blocks))


def fit(run_at: Callable[[Size], Run], example: Run, *, fake: bool) -> tuple[Scaling | None, str]:
    """Return the widest scaling that passes its check, and why it is no wider."""
    size = example.size
    if size.batch is None:
        return None, "its inputs have no batch dimension"

    @cache
    def run(at: Size) -> Run | str:
        try:
            return example if at == size else run_at(at)
        except Exception as error:
            return f"it fails at {size_text(at)} ({reason_of(error)})"

    def first_that_runs(sizes: Iterable[Size]) -> Run:
        for at in sizes:
            if isinstance(found := run(at), Run):
                return found
        raise _DoesNotScaleError(found)

    batch = _FAKE_CHECK.batch if fake else _REAL_CHECK_BATCH
    reason = ""
    if size.length is not None:
        try:
            # A real run past the model's last position would, on a GPU, end the process.
            steps = [*(_LENGTH_STEPS if fake else ()), *[size.length // 4] * (size.length >= 8)]
            if not steps:
                raise _DoesNotScaleError("the example is shorter than 8")
            step = (first_that_runs(Size(2, 3 * s) for s in steps).size.length or 0) // 3
            longest = max(size.length, 4 * step)
            far = [max(longest, _FAKE_CHECK.length or 0)] if fake else []
            sizes = (Size(b, step * n) for n in (1, 2, 3) for b in _BATCHES)
            runs = _alike(first_that_runs([at]) for at in sizes)
            check = first_that_runs(Size(batch, length) for length in (*far, longest, 2 * step + 1))
            return _checked(["batch", "length"], runs, check), ""
        except _DoesNotScaleError as error:
            reason = str(error)
    try:
        runs = _alike(first_that_runs([Size(b, size.length)]) for b in _BATCHES)
        return _checked(["batch"], runs, first_that_runs([Size(batch, size.length)])), reason
    except _DoesNotScaleError as error:
        return None, str(error)


def _alike(runs: Iterator[Run]) -> list[Run]:
    """Return the runs if they allocate and free in the same order, and else stop early."""

    def outline(run: Run) -> list[tuple[object, ...]]:
        return [(block.place, block.kernel, block.part, block.freed) for block in run.blocks]

    found = [next(runs)]
    for run in runs:
        if outline(run) != outline(found[0]):
            raise _DoesNotScaleError(
                f"it runs other ops at {size_text(run.size)} than at {size_text(found[0].size)}"
            )
        found.append(run)
    return found


def _checked(dimensions: list[Dimension], runs: list[Run], check: Run) -> Scaling:
    samples = zip(*([block.bytes for block in run.blocks] for run in runs), strict=True)
    step = runs[0].size.length or 0
    timeline = _timeline(runs[0].blocks, (_polynomial(sample, step) for sample in samples))

    blocks = block_bytes(timeline, check.size)
    predicted, actual = max(live_bytes(timeline, blocks)) - blocks[0], peak_of(check.blocks)
    error = abs(predicted - actual) / max(actual, 1)
    if error > ProfileSettings.load().profile_tolerance:
        raise _DoesNotScaleError(f"scaling was {error:.0%} off at {size_text(check.size)}")
    return Scaling(dimensions, timeline, check.size, error)


def _polynomial(sample: Sequence[int], step: int) -> tuple[float, ...]:
    """Interpolate bytes at both batches, and at one length or at 1, 2 and 3 times `step`."""
    slopes = [high - low for low, high in zip(sample[::2], sample[1::2], strict=True)]
    offsets = [low - _BATCHES[0] * slope for low, slope in zip(sample[::2], slopes, strict=True)]
    if len(slopes) == 1:
        return float(offsets[0]), float(slopes[0])
    pairs = zip(_quadratic(offsets, step), _quadratic(slopes, step), strict=True)
    return tuple(coefficient for pair in pairs for coefficient in pair)


def _quadratic(values: list[int], step: int) -> tuple[float, float, float]:
    first, second, third = values
    return (
        float(3 * first - 3 * second + third),
        (-5 * first + 8 * second - 3 * third) / (2 * step),
        (first - 2 * second + third) / (2 * step**2),
    )


def _timeline(blocks: list[Block], polynomials: Iterable[tuple[float, ...]]) -> Timeline:
    distinct: dict[tuple[float, ...], int] = {}
    allocations = [
        Allocation(
            *block.place,
            block.kernel.removeprefix("aten::"),
            block.backward,
            block.part,
            block.freed,
            distinct.setdefault(polynomial, len(distinct)),
        )
        for block, polynomial in zip(blocks, polynomials, strict=True)
    ]
    return Timeline(allocations, [list(polynomial) for polynomial in distinct])
