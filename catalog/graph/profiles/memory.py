"""The memory of a step at any size that its profile's ladder can answer for."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import get_args

from catalog.errors import InvalidInput
from catalog.graph.analysis.index import GraphIndex
from catalog.graph.document import Document
from catalog.graph.profiles.answers import Basis, MemoryPoint, Phase
from catalog.graph.profiles.document import (
    POWERS,
    Allocation,
    Dimension,
    Optimizer,
    Part,
    ProfileDocument,
    Size,
    Span,
)
from catalog.graph.profiles.training import Sharding, Update, share, update_bytes

# Past this, sizes are no longer exact as floats, and no device is in sight.
_LARGEST = 2**31
_AMOUNT = re.compile(r"(\d{1,19}(?:\.\d{1,9})?)\s*(?:([kmgt])(i?))?b?", re.IGNORECASE | re.ASCII)


class NotMeasured(InvalidInput):
    """The ladder does not reach the size that was asked for."""


def parse_bytes(amount: int | float | str) -> int:
    """Return the bytes of "24GiB", "16 GB" or a plain number. GB are 10⁹ bytes, and GiB 2³⁰."""
    found = _AMOUNT.fullmatch(amount.strip() if isinstance(amount, str) else f"{amount:.0f}")
    if found:
        number, prefix, binary = found.groups()
        power = "kmgt".index(prefix.lower()) + 1 if prefix else 0
        count = int(float(number) * (1024 if binary else 1000) ** power)
        if 0 < count < 2**63:
            return count
    raise InvalidInput(f"{amount!r} is not an amount of memory. Write it as in 24GiB or 512MB.")


def reserve_bytes(device: str, limit: int) -> int:
    from catalog.settings.sources import ProfileSettings

    settings = ProfileSettings.load()
    if device == "cpu":
        return 0
    return settings.gpu_reserve_bytes + round(settings.gpu_reserve_share * limit)


def check_question(
    batch: int | None = None,
    length: int | None = None,
    gpus: int | None = None,
    optimizer: str | None = None,
) -> None:
    for name, value in (("batch", batch), ("length", length), ("number of GPUs", gpus)):
        if value is not None and not (isinstance(value, int) and 1 <= value <= _LARGEST):
            raise InvalidInput(
                f"The {name} must be a whole number from 1 to {_LARGEST:,}, not {value!r}."
            )
    if optimizer is not None and optimizer not in get_args(Optimizer):
        names = ", ".join(get_args(Optimizer))
        raise InvalidInput(f"There is no optimizer {optimizer!r}. Use {names} or none.")


def no_dimension(name: str, why: str | None) -> NotMeasured:
    return NotMeasured(
        f"This model's inputs have no {name} that is known{f': {why}' if why else ''}. Name one "
        f"with {name}_dims, or --{name}-dims, when you profile its source."
    )


class Step:
    """Inference, or a training step with an optimizer, on each of some GPUs."""

    def __init__(
        self,
        profile: ProfileDocument,
        structure: GraphIndex,
        train: bool,
        optimizer: Optimizer | None,
        gpus: int | None = None,
    ) -> None:
        check_question(gpus=gpus, optimizer=optimizer)
        self.figures = figures = profile.training if train else profile.inference
        if not figures.spans:
            raise InvalidInput(
                f"This profile has no figures for {'training' if train else 'inference'}, which "
                f"could not be run: {figures.reason}."
            )
        self._profile, self._structure, self.train = profile, structure, train
        self.ran = figures.spans[0].low
        self.gpus = gpus or profile.gpus
        self.optimizer = optimizer if train else None
        self._update = self.optimizer and update_bytes(
            self.optimizer,
            [share(weight, self.gpus) for weight in profile.weights],
            on_gpu=profile.device != "cpu",
        )
        ends = [size for span in figures.spans for size in (span.low, span.high)]
        self.scales: list[Dimension] = [
            name for name in get_args(Dimension) if len({getattr(size, name) for size in ends}) > 1
        ]

    def at(self, batch: int | None, length: int | None) -> "Timeline":
        check_question(batch, length)
        for name, value in (("batch", batch), ("length", length)):
            if value is not None and getattr(self.ran, name) is None:
                raise no_dimension(name, None if self.scales else self.figures.reason)
        size = Size(batch or self.ran.batch, length or self.ran.length)
        spans = self.figures.spans
        for span in spans:
            if _within(span.low, size) and _reaches(span, size):
                basis: Basis = "measured" if size in self.figures.rungs else "interpolated"
                return self._timeline(span, size, size, basis)
        for span in spans:
            if _within(span.low, size) and self._goes_on(span, size):
                return self._timeline(span, size, size, "extrapolated")
        return self._upper_bound(size)

    def _upper_bound(self, size: Size) -> "Timeline":
        """Take the next rung, or the span below as if it went on, whichever is more.

        A model that takes to chunks past length 1,500 needs less at 2,048 than at 1,400.
        """
        above: list[tuple[Span, Size]] = []
        for span in self.figures.spans:
            rung = Size(_larger(size.batch, span.low.batch), _larger(size.length, span.low.length))
            if _reaches(span, rung) or self._goes_on(span, rung):
                above.append((span, rung))
        if not above:
            asked = {"--batch": size.batch, "--length": size.length}
            options = "".join(f" {name} {value}" for name, value in asked.items() if value)
            raise NotMeasured(
                f"{self.holds()} Measure this size with `catalog memory SOURCE{options}"
                f"{' --train' if self.train else ''}`."
            )
        bounds = [min(above, key=lambda pair: _tokens(pair[1]))]
        below = [span for span in self.figures.spans if _within(span.low, size)]
        if below:
            nearest = max(below, key=lambda span: _tokens(_clamped(size, span.high)))
            bounds.append((nearest, size))
        timelines = (self._timeline(span, at, size, "upper_bound") for span, at in bounds)
        return max(timelines, key=lambda timeline: timeline.peak_bytes)

    def _goes_on(self, span: Span, size: Size) -> bool:
        is_long_enough = (size.length or 0) <= (span.high.length or 0)
        return span.is_open and is_long_enough and self._structure.axes.is_linear_in_batch()

    def _timeline(self, span: Span, at: Size, asked: Size, basis: Basis) -> "Timeline":
        allocations = self.figures.timelines[span.timeline]
        terms = [(at.batch or 0) ** b * (at.length or 0) ** n for b, n in POWERS]
        values = [
            max(0, round(sum(c * term for c, term in zip(polynomial, terms, strict=False))))
            for polynomial in span.bytes
        ]
        sizes = [values[allocation.size] for allocation in allocations]
        if self.gpus > 1:
            sharding = Sharding(self._structure.document, self._profile.weights, self.gpus)
            sharding.rewrite(allocations, sizes)
            allocations, sizes = sharding.allocations, sharding.sizes
        basis = "upper_bound" if self.figures.is_upper_bound else basis
        return Timeline(allocations, sizes, asked, self._update or None, basis)

    def max_batch(self, limit: int, length: int | None) -> int:
        """Return the largest batch that is known to fit, or 0."""

        def fits(batch: int) -> bool:
            try:
                return batch < _LARGEST and self.at(batch, length).peak_bytes <= limit
            except NotMeasured:
                return False

        if self.at(1, length).peak_bytes > limit:
            return 0
        if "batch" not in self.scales:
            raise NotMeasured(
                f"{self.holds()} Measure others with `catalog memory SOURCE --batch`."
            )
        low = 1
        while fits(2 * low):
            low *= 2
        return low + bisect_left(range(low + 1, 2 * low), True, key=lambda batch: not fits(batch))

    def knows(self, batch: int, length: int | None) -> bool:
        try:
            self.at(batch, length)
        except NotMeasured:
            return False
        return True

    def holds(self) -> str:
        """Say which sizes ran, and why no larger one did."""
        rungs, reason = self.figures.rungs, self.figures.reason
        ending = f": {reason}." if reason else "."
        if not self.scales:
            return f"This profile holds only for {self.ran}, which ran{ending}"
        reach = [
            f"{'up to' if name in self.scales else 'only for'} {name} {max(values):,}"
            for name in get_args(Dimension)
            if (values := [value for size in rungs if (value := getattr(size, name))])
        ]
        return f"This profile ran {len(rungs)} sizes, {' and '.join(reach)}{ending}"


def _larger(a: int | None, b: int | None) -> int | None:
    return a and b and max(a, b)


def _clamped(size: Size, high: Size) -> Size:
    return Size(min(size.batch or 0, high.batch or 0), min(size.length or 0, high.length or 0))


def _tokens(size: Size) -> int:
    return (size.batch or 1) * (size.length or 1)


def _within(size: Size, limit: Size) -> bool:
    return (size.batch or 0) <= (limit.batch or 0) and (size.length or 0) <= (limit.length or 0)


def _reaches(span: Span, size: Size) -> bool:
    return _within(size, span.high) and _tokens(size) <= (span.tokens or _tokens(span.high))


@dataclass
class Timeline:
    """A step at one size. Its moments are its allocations, and then the optimizer's update."""

    allocations: Sequence[Allocation]
    # The bytes of each allocation.
    sizes: Sequence[int]
    size: Size
    update: Update | None
    basis: Basis

    @cached_property
    def totals(self) -> list[int]:
        *live, last = self._live_bytes()
        if self.update is None:
            return live
        state = self.update.state
        return [*(count + state for count in live), last + state + self.update.temporaries]

    @property
    def peak_bytes(self) -> int:
        return max(self.totals)

    def saved(self) -> Iterator[tuple[Allocation, int]]:
        for allocation, count in zip(self.allocations, self.sizes, strict=True):
            if allocation.part == "saved_activations":
                yield allocation, count

    def points(self, graph: Document, most: int) -> list[MemoryPoint]:
        """Return the highest moment of each of at most `most` stretches, so the peak is one."""
        totals = self.totals
        # The first moment has the weights alone.
        width = -(-(len(totals) - 1) // most)
        stretches = (range(at, min(at + width, len(totals))) for at in range(1, len(totals), width))
        return [self._point(graph, max(moments, key=totals.__getitem__)) for moments in stretches]

    def _live_bytes(self, part: Part | None = None) -> list[int]:
        """Return the bytes in use just after each allocation, and last, at the end of the pass."""
        changes = [0] * (len(self.sizes) + 1)
        for at, (allocation, count) in enumerate(zip(self.allocations, self.sizes, strict=True)):
            if part is None or allocation.part == part:
                changes[at] += count
                if allocation.freed is not None:
                    changes[allocation.freed] -= count
        return list(accumulate(changes))

    @cached_property
    def _parts(self) -> dict[str, list[int]]:
        return {part: self._live_bytes(part) for part in get_args(Part)}

    def _point(self, graph: Document, moment: int) -> MemoryPoint:
        parts, update = self._parts, self.update or Update(0, 0)
        phase: Phase = "optimizer"
        module, op, kernel, extra = 0, None, "step", update.temporaries
        if moment < len(self.sizes):
            found = self.allocations[moment]
            phase = "backward" if found.backward else "forward"
            module, op, kernel, extra = found.module, found.op, found.kernel, 0
        return {
            "phase": phase,
            "module": graph.modules[module].path,
            "op": op,
            "kernel": kernel,
            "bytes": self.totals[moment],
            "parts": {
                "weights": parts["weights"][moment],
                "kv_cache": parts["kv_cache"][moment],
                "gradients": parts["gradients"][moment],
                "optimizer_state": update.state,
                "saved_activations": parts["saved_activations"][moment],
                "temporaries": parts["temporaries"][moment] + extra,
                "sharding_buffers": parts["sharding_buffers"][moment],
                "inputs": parts["inputs"][moment],
            },
        }
