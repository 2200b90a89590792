"""Axes, and the three things that ops do to them: join, split into factors, and cut into parts.

A dimension of a tensor is a product of axes, major first. Axes that ops have joined are one
class of a union-find, so refining an axis refines it in every tensor. That is how a weight learns
of the heads into which a later `view` splits its layer's result.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from math import prod

# Structure that nests deeper than this is given up, as cutting an axis a thousand times makes it.
_MAX_DEPTH = 40


class Axis:
    __slots__ = ("factors", "is_free", "parent", "parts", "size", "varies")

    def __init__(self, size: int, *, varies: bool = False, is_free: bool = False) -> None:
        # In the example that was traced.
        self.size = size
        # It is the batch or the length, or comes from one of them.
        self.varies = varies
        # Nothing says where its size came from, as with the 8 of `arange(8)`.
        self.is_free = is_free
        self.parent: Axis | None = None
        # At most one of these is set: it is a product of axes, or a sum of dimensions.
        self.factors: Dim | None = None
        self.parts: list[Dim] | None = None

    def like(self, size: int) -> "Axis":
        return Axis(size, varies=self.varies, is_free=self.is_free)


Dim = tuple[Axis, ...]
# A dimension that is 1 for every input. An axis of size 1 may be larger for another input.
ONE: Dim = ()


def size_of(dim: Iterable[Axis]) -> int:
    size = 1
    for axis in dim:
        size *= axis.size
    return size


def leaves(dim: Iterable[Axis]) -> list[Axis]:
    """Return the finest factors of a dimension that are known so far. A sum is one factor."""
    found = []
    for axis in dim:
        root = axis
        while root.parent is not None:
            root = root.parent
        while axis.parent is not None:
            axis.parent, axis = root, axis.parent
        if root.factors is None:
            found.append(root)
        else:
            found += leaves(root.factors)
    return found


def within(dim: Dim, seen: set[Axis]) -> Iterator[Axis]:
    """Yield each leaf of a dimension and of its sums' parts that is not in `seen`, and add it."""
    pending = leaves(dim)
    while pending:
        if (axis := pending.pop()) not in seen:
            seen.add(axis)
            yield axis
            for part in axis.parts or ():
                pending += leaves(part)


def meets(dim: Dim, others: Iterable[Dim]) -> bool:
    """Say whether a dimension has a factor in common with any of the others."""
    ours = set(leaves(dim))
    return any(not ours.isdisjoint(leaves(other)) for other in set(others))


def varies(dim: Iterable[Axis]) -> bool:
    return any(axis.varies for axis in leaves(dim))


class Algebra:
    """Applies the operations, and keeps what they say about sizes and order."""

    def __init__(self) -> None:
        # The op that is being applied.
        self.op = 0
        # Dimensions whose entries cannot change places, each with the op that says so.
        self.fixed: list[tuple[Dim, int]] = []
        # Dimensions of equal size whose axes could not be joined; totals with their parts.
        self.equal: list[tuple[Dim, Dim]] = []
        self.sums: list[tuple[Dim, list[Dim]]] = []
        # The first has the same size for every input if the second has.
        self.follows: list[tuple[Dim, Dim]] = []

    def fix(self, *dims: Dim) -> None:
        self.fixed += [(dim, self.op) for dim in dims if dim]

    def unify(self, a: Dim, b: Dim, depth: int = 0) -> None:
        """Make two dimensions of equal size one, entry by entry.

        Unifying `heads(4) * width(8)` with an axis of 32 splits that axis into 4 * 8. Where the
        two cannot be lined up, as 2 * 3 and 3 * 2 cannot, both are fixed.
        """
        if a == b:
            return
        left, right = leaves(a), leaves(b)
        if left == right:
            return
        if len(left) == len(right) == 1 and left[0].size == right[0].size and depth <= _MAX_DEPTH:
            self._union(left[0], right[0], depth=depth)
            return
        for one, other in ((left, right), (right, left)):
            # `zeros(batch * heads)` gains the batch, also where that is 1.
            is_blank = len(one) == 1 and one[0].is_free and not one[0].parts
            if is_blank and len(other) > 1 and one[0] not in other:
                one[0].factors = tuple(other)
                return
        units = [[axis for axis in side if axis.size == 1] for side in (left, right)]
        if len(units[0]) == len(units[1]):
            for x, y in zip(*units, strict=True):
                self._union(*leaves((x, y)), depth=depth)
        else:
            self.equal.append((a, b))
        if depth > _MAX_DEPTH or not self._unify_in_order(left, right, depth):
            self.fix(a, b)
            self.equal.append((a, b))

    def _unify_in_order(self, left: list[Axis], right: list[Axis], depth: int) -> bool:
        while True:
            # Joining two axes can refine the ones that are still to come.
            left, right = ([axis for axis in leaves(s) if axis.size != 1] for s in (left, right))
            if not left or not right:
                return not left and not right
            if left[0].size < right[0].size:
                left, right = right, left
            if left[0].size == right[0].size:
                self._union(left.pop(0), right.pop(0), depth=depth)
            elif self._split_leaf(left[0], right[0].size, depth) is None:
                return False

    def _union(self, x: Axis, y: Axis, *, depth: int) -> None:
        if x is y:
            return
        if y.parts and not x.parts:
            x, y = y, x
        y.parent = x
        x.varies |= y.varies
        x.is_free &= y.is_free
        if not y.parts:
            return
        # Parts of the length that are equal in the example need not be equal otherwise.
        pieces = None if x.varies else self._cut_leaf(x, _bounds(y.parts), depth + 1)
        if pieces is None:
            self.fix((x,), *y.parts)
        else:
            for piece, part in zip(pieces, y.parts, strict=True):
                self.unify(piece, part, depth + 1)

    def split(self, dim: Dim, major: int) -> tuple[Dim, Dim]:
        """Return a dimension as `major` groups, and the entries of one group."""
        if major == 1:
            return ONE, dim
        first, second = self.regroup([dim], [major, size_of(dim) // major])
        return first, second

    def _split_leaf(self, axis: Axis, major: int, depth: int = 0) -> tuple[Axis, Axis] | None:
        if not major or axis.size % major or depth > _MAX_DEPTH:
            return None
        outer, inner = axis.like(major), axis.like(axis.size // major)
        parts = axis.parts
        if parts and (axis.varies or any(size_of(part) % inner.size for part in parts)):
            return None
        axis.factors, axis.parts = (outer, inner), None
        if parts:
            # Groups of 4 over `8 + 4` are `(2 + 1) * 4`.
            counts = [size_of(part) // inner.size for part in parts]
            outer.parts = [(axis.like(count),) if count > 1 else ONE for count in counts]
            for part, groups in zip(parts, outer.parts, strict=True):
                self.unify(part, (*groups, inner), depth + 1)
        return outer, inner

    def regroup(self, dims: Sequence[Dim], shape: Sequence[int], wildcard: int = -1) -> list[Dim]:
        """Return the dimensions of a view: the same axes in the same order, grouped anew.

        `[batch, length, 32]` as (2, 7, 4, 8) is `[batch, length, 4, 8]`, with the 32 refined.
        `[batch, length, 32]` as (14, 32) is `[batch * length, 32]`.
        `wildcard` is the dimension that was written as -1.
        """
        pending = deque(leaves(axis for dim in dims for axis in dim))
        starts = {group[0] for dim in dims if len(group := leaves(dim)) > 1}
        whole = {group[0] for dim in dims if len(group := leaves(dim)) == 1}
        result: list[Dim] = []
        for at, size in enumerate(shape):
            taken: list[Axis] = []
            if size == 1:
                waits = at < wildcard and prod(shape[at : wildcard + 1]) == 1
                if pending and pending[0].size == 1 and not waits:
                    taken.append(pending.popleft())
            while size > 1:
                axis, *finer = leaves((pending.popleft(),))
                pending.extendleft(reversed(finer))
                if size % axis.size == 0:
                    taken.append(axis)
                    size //= axis.size
                elif halves := self._split_leaf(axis, size):
                    pending.extendleft(reversed(halves))
                else:
                    pending.appendleft(axis)
                    self._scramble(pending, [size, *shape[at + 1 :]])
            # An axis of size 1 that has no dimension to go to joins the next one if that is being
            # split, as in (length, batch * heads, width), and otherwise the last.
            while taken and pending and pending[0].size == 1 and shape[at + 1 : at + 2] != [1]:
                after = pending[1] if len(pending) > 1 else None
                is_unchanged = after in whole and after and [after.size] == shape[at + 1 : at + 2]
                if after and (pending[0] in starts or not is_unchanged):
                    break
                taken.append(pending.popleft())
            result.append(tuple(taken))
        if pending and result:
            result[-1] += tuple(pending)
        return result

    def _scramble(self, pending: deque[Axis], sizes: list[int]) -> None:
        """Put new axes in the place of the first few, which `sizes` cut across."""
        old = [pending.popleft()]
        wanted = deque(size for size in sizes if size > 1)
        new = [wanted.popleft()]
        while (have := size_of(old)) != (need := prod(new)):
            if have < need:
                old.append(pending.popleft())
            elif have % need:
                new.append(wanted.popleft())
            else:
                rest = have // need
                new.append(rest if wanted[0] % rest == 0 else wanted.popleft())
        before, after = tuple(old), tuple(Axis(size, varies=varies(old)) for size in new)
        self.fix(before, after)
        self.equal.append((before, after))
        pending.extendleft(reversed(after))

    def concat(self, parts: list[Dim]) -> Dim:
        if len(parts) == 1:
            return parts[0]
        axis = Axis(sum(map(size_of, parts)), varies=any(map(varies, parts)))
        axis.parts = parts
        self.sums.append(((axis,), parts))
        return (axis,)

    def cut(self, dim: Dim, bounds: Sequence[int], depth: int = 0) -> list[Dim] | None:
        """Return the pieces between `bounds`, which run from 0 to the size, or None.

        Cutting `heads(4) * width(8)` at 8 gives `width` and `3 * width`. At 12 it gives None.
        """
        if len(bounds) == 2:
            return [dim]
        major, *minor = leaves(dim)
        step = size_of(minor)
        if depth > _MAX_DEPTH or any(bound % step for bound in bounds):
            return None
        pieces = self._cut_leaf(major, [bound // step for bound in bounds], depth)
        return pieces and [(*piece, *minor) for piece in pieces]

    def _cut_leaf(self, axis: Axis, bounds: Sequence[int], depth: int) -> list[Dim] | None:
        if axis.parts is None:
            if axis.varies:
                return None
            sizes = [stop - start for start, stop in pairwise(bounds)]
            axis.parts = [(axis.like(size),) if size > 1 else ONE for size in sizes]
            self.sums.append(((axis,), axis.parts))
            return axis.parts
        groups: list[list[Dim]] = [[] for _ in bounds[1:]]
        at = 0
        for part, (start, stop) in zip(axis.parts, pairwise(_bounds(axis.parts)), strict=True):
            first = at
            while bounds[at + 1] < stop:
                at += 1
            inner = [bound - start for bound in bounds[first + 1 : at + 1]]
            pieces = self.cut(part, [0, *inner, stop - start], depth + 1)
            if pieces is None:
                return None
            for group, piece in zip(groups[first : at + 1], pieces, strict=True):
                group.append(piece)
            at += bounds[at + 1] == stop
        return [self.concat(group) for group in groups]


def _bounds(parts: list[Dim]) -> list[int]:
    return list(accumulate(map(size_of, parts), initial=0))
