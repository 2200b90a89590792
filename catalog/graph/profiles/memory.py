"""The memory of a pass at any size that its profile holds for."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import get_args

from catalog.errors import InvalidInput
from catalog.graph.document import Document
from catalog.graph.profiles.answers import MemoryPoint, Phase
from catalog.graph.profiles.document import (
    Allocation,
    Dimension,
    Optimizer,
    OptimizerBytes,
    Part,
    ProfileDocument,
    Size,
    Timeline,
)
from catalog.graph.profiles.timelines import block_bytes, live_bytes, size_text

# Past this, sizes are no longer exact as floats, and no device is in sight.
_LARGEST = 2**31


class Step:
    """Inference, or a training step with an optimizer."""

    def __init__(self, profile: ProfileDocument, train: bool, optimizer: Optimizer | None) -> None:
        if optimizer is not None and optimizer not in get_args(Optimizer):
            raise InvalidInput(f"There is no optimizer {optimizer!r}. Use adamw, sgd or none.")
        self.figures = figures = profile.training if train else profile.inference
        if figures.size is None or figures.timeline is None:
            raise InvalidInput(
                f"This profile has no figures for {'training' if train else 'inference'}, which "
                f"could not be run: {figures.reason}."
            )
        self.ran, self._timeline = figures.size, figures.timeline
        self.optimizer = optimizer if train else None
        self._update = profile.optimizers[self.optimizer] if self.optimizer else None
        self.scales: list[Dimension] = figures.scaling.dimensions if figures.scaling else []

    def at(self, batch: int | None, length: int | None) -> "Usage":
        for name, value in (("batch", batch), ("length", length)):
            if value is not None and not (isinstance(value, int) and 1 <= value <= _LARGEST):
                raise InvalidInput(
                    f"The {name} must be a whole number from 1 to {_LARGEST:,}, not {value!r}."
                )
            if value not in (None, getattr(self.ran, name)) and name not in self.scales:
                raise self._cannot_change(name)
        size = Size(batch or self.ran.batch, length or self.ran.length)
        scaling = self.figures.scaling
        timeline = self._timeline if size == self.ran or not scaling else scaling.timeline
        return Usage(timeline, size, self._update)

    def max_batch(self, limit: int, length: int | None) -> int:
        if "batch" not in self.scales:
            raise self._cannot_change("batch")
        high = 1
        while high < _LARGEST and self.at(high, length).peak_bytes <= limit:
            high *= 2
        batches = range(high // 2 + 1, high)
        return high // 2 + bisect_left(
            batches, True, key=lambda batch: self.at(batch, length).peak_bytes > limit
        )

    def holds(self) -> str:
        """Say for which sizes the figures hold, and on what evidence."""
        scaling, reason = self.figures.scaling, self.figures.reason
        if scaling is None:
            return f"This profile holds only for {size_text(self.ran)}, which ran: {reason}."
        text = (
            f"This profile holds for any {' and '.join(self.scales)}. Checked at "
            f"{size_text(scaling.checked_at)}, it was {scaling.error:.1%} off."
        )
        return f"{text} It holds only for length {self.ran.length}: {reason}." if reason else text

    def _cannot_change(self, name: str) -> InvalidInput:
        if getattr(self.ran, name) is None:
            return InvalidInput(
                f"This model's inputs have no {name} that its profile knows of. To name one, "
                f"give {name}_dims to `catalog.profile`."
            )
        return InvalidInput(f"{self.holds()} Profile it with inputs of the size that you want.")


@dataclass
class Usage:
    """A step at one size. Its moments are its allocations, and then the optimizer's update."""

    timeline: Timeline
    size: Size
    update: OptimizerBytes | None

    @cached_property
    def blocks(self) -> list[int]:
        return block_bytes(self.timeline, self.size)

    @cached_property
    def totals(self) -> list[int]:
        *live, last = live_bytes(self.timeline, self.blocks)
        if self.update is None:
            return live
        state = self.update.state
        return [*(count + state for count in live), last + state + self.update.temporaries]

    @property
    def peak_bytes(self) -> int:
        return max(self.totals)

    def saved(self) -> Iterator[tuple[Allocation, int]]:
        for allocation, count in zip(self.timeline.allocations, self.blocks, strict=True):
            if allocation.part == "saved_activations":
                yield allocation, count

    def points(self, graph: Document, most: int) -> list[MemoryPoint]:
        """Return the highest moment of each of at most `most` stretches, so the peak is one."""
        totals = self.totals
        # The first moment has the weights alone.
        width = -(-(len(totals) - 1) // most)
        stretches = (range(at, min(at + width, len(totals))) for at in range(1, len(totals), width))
        return [self._point(graph, max(moments, key=totals.__getitem__)) for moments in stretches]

    @cached_property
    def _parts(self) -> dict[str, list[int]]:
        return {part: live_bytes(self.timeline, self.blocks, part) for part in get_args(Part)}

    def _point(self, graph: Document, moment: int) -> MemoryPoint:
        parts, update = self._parts, self.update or OptimizerBytes(0, 0)
        phase: Phase = "optimizer"
        module, op, kernel, extra = 0, None, "step", update.temporaries
        if moment < len(self.blocks):
            found = self.timeline.allocations[moment]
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
                "gradients": parts["gradients"][moment],
                "optimizer_state": update.state,
                "saved_activations": parts["saved_activations"][moment],
                "temporaries": parts["temporaries"][moment] + extra,
                "inputs": parts["inputs"][moment],
            },
        }
