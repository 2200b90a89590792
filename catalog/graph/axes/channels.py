"""Coupled channels: the slices of parameters and buffers that must be pruned or moved together."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from catalog.graph.axes.algebra import Axis, Dim, leaves, size_of, within
from catalog.graph.axes.propagation import Propagation

# A cache that a model returns comes back to the same model, so it fixes none of its heads.
_CACHE = re.compile(r"(^|\.)(past_key_values|cache_params|mems|\w*cache)(\.|$)")


class Unit(NamedTuple):
    """One entry of an axis whose entries can change places: a channel, or a whole head."""

    axis: Axis
    entry: int


class WeightDim(NamedTuple):
    tensor: str
    dim: int


class Channels:
    def __init__(self, axes: Propagation) -> None:
        self._axes = axes
        # Why each axis that is fixed is so.
        self._fixed: dict[Axis, str] = {}
        seen: set[Axis] = set()
        for dim, reason in self._reasons():
            self._fixed |= dict.fromkeys(within(dim, seen), reason)
        # The dimensions of weights that hold each axis.
        self.weights: dict[Axis, list[WeightDim]] = defaultdict(list)
        for tensor in axes.document.tensors:
            if tensor.role in ("parameter", "buffer"):
                for at, dim in enumerate(axes.dims[tensor.name]):
                    for axis in within(dim, set()):
                        self.weights[axis].append(WeightDim(tensor.name, at))

    def _reasons(self) -> Iterator[tuple[Dim, str]]:
        """Yield each fixed dimension with its reason, the most telling reasons first."""
        axes, document = self._axes, self._axes.document
        for tensor in document.tensors:
            for dim in axes.dims_of(tensor.name) if tensor.role == "input" else ():
                yield dim, f"They reach the model's input {tensor.label or tensor.name}."
        named = [(output.name, output.tensor) for output in document.named_outputs or ()]
        for name, returned in named or [(tensor, tensor) for tensor in document.outputs]:
            for dim in () if _CACHE.search(name) else axes.dims_of(returned):
                yield dim, f"They reach the model's output {name}."
        for op, dims in axes.unknown.items():
            for dim in dims:
                yield dim, f"They reach {axes.describe(op)}, for which there is no rule."
        for dim, op in axes.fixed:
            yield dim, f"Their order matters to {axes.describe(op)}."

    def channel_dim(self, tensor: str, own_weights: Iterable[str]) -> Dim | None:
        """Return the dimension of a layer's result along which its own weights, or most, lie."""
        own = set(own_weights)
        scores = []
        for at, dim in enumerate(self._axes.dims_of(tensor)):
            weights = [w for axis in within(dim, set()) for w in self.weights.get(axis, ())]
            if weights:
                firsts = sum(weight.tensor in own and weight.dim == 0 for weight in weights)
                scores.append((firsts, sum(w.tensor in own for w in weights), len(weights), at))
        return self.dim(tensor, max(scores)[-1]) if scores else None

    def depends_on_inputs(self, tensor: str) -> bool:
        return tensor in self._axes.activations

    def why_no_channels(self, tensor: str) -> str:
        """Explain a result along which no weight lies, as after an op with no rule."""
        axes = [axis for dim in self._axes.dims_of(tensor) for axis in within(dim, set())]
        reasons = [self._fixed[axis] for axis in axes if axis in self._fixed]
        unknown = (reason for reason in reasons if reason.endswith("no rule."))
        return next(unknown, "No weight has more than one entry along its result's dimensions.")

    def dim(self, tensor: str, at: int) -> Dim:
        return self._axes.dims_of(tensor)[at]

    def unit(self, dim: Dim, index: int) -> Unit | str:
        """Return the outermost unit that holds an entry and can go, or why there is none.

        Entry 37 of `3 * heads(4) * width(8)`, with the 3 fixed, is in head 0.
        """
        reason = "There is only one of them."
        step = size_of(dim)
        for axis in leaves(dim):
            step //= axis.size
            digit = index // step % axis.size
            if axis.parts:
                for part in axis.parts:
                    if digit < size_of(part):
                        break
                    digit -= size_of(part)
                if isinstance(found := self.unit(part, digit), Unit):
                    return found
                reason = found if part else "The model cuts them apart, down to single ones."
            elif axis in self._fixed:
                reason = self._fixed[axis]
            elif axis.size > 1:
                return Unit(axis, digit)
        return reason

    def movable_axes(self, dim: Dim) -> list[Axis]:
        """Return the axes of all the units that `unit` gives for a dimension."""
        found = []
        for axis in leaves(dim):
            if axis.parts:
                inner = [self.movable_axes(part) for part in axis.parts]
                found += [movable for part in inner for movable in part]
                if all(inner):
                    break
            elif axis.size > 1 and axis not in self._fixed:
                found.append(axis)
                break
        return list(dict.fromkeys(found))

    def first_channels(self, dim: Dim, axis: Axis) -> tuple[int, int]:
        """Return an entry of a dimension that lies in an axis's first unit, and the step."""
        first, second = (_indices(dim, {axis: {index}}) for index in (0, 1))
        start = next(at for at in sorted(first) if self.unit(dim, at) == (axis, 0))
        return start, next(at for at in sorted(second) if self.unit(dim, at) == (axis, 1)) - start

    def slices(self, units: Iterable[Unit]) -> dict[WeightDim, list[int]]:
        """Return the indices of each weight that lie in any of these units."""
        chosen: dict[Axis, set[int]] = defaultdict(set)
        for axis, index in units:
            chosen[axis].add(index)
        weights = dict.fromkeys(weight for axis in chosen for weight in self.weights.get(axis, ()))
        return {weight: sorted(_indices(self.dim(*weight), chosen)) for weight in weights}


def _indices(dim: Dim, chosen: dict[Axis, set[int]]) -> set[int]:
    """Return the entries of a dimension at which any axis has one of its chosen indices."""
    found: set[int] = set()
    total = step = size_of(dim)
    for axis in leaves(dim):
        block, step = step, step // axis.size
        digits, start = set(chosen.get(axis, ())), 0
        for part in axis.parts or ():
            digits.update(start + index for index in _indices(part, chosen))
            start += size_of(part)
        for digit in digits:
            for first in range(digit * step, total, block):
                found.update(range(first, first + step))
    return found
