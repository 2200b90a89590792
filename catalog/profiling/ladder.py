"""Runs a pass at a ladder of sizes, and finds the spans between which it may be interpolated.

Most models run the same ops at every size, and each block's bytes are a polynomial in the batch
times one in the length. Nine runs show that: both ends and one odd size between them, along the
length at batches 1 and 2 and along the batch, and then the far corner.

Where a run disagrees, every power of two is run. A model that builds a mask from length 1,024 gives

    rungs   16 32 64 ... 512 | 1024 2048 ... 131072     the ops change at the bar
    edges             513 1023                          tried, since limits are mostly round
    spans   [16 ........ 1023] [1024 ...... 131072]
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import NamedTuple

from catalog.graph.profiles.document import POWERS, Allocation, Pass, Size, Span
from catalog.profiling.allocations import Block, TooManyOps
from catalog.profiling.model import reason_of

# Batch 1 is no guide to others: many a reshape is then a view, and not a copy.
_FIRST_BATCH = 2
_FIRST_LENGTH = 16
# A ladder may take the ops of this many runs of the example, or of a small model this many ops.
_BUDGET_RUNS, _BUDGET_OPS = 40, 20_000
# What a run costs besides its ops, counted in ops.
_OVERHEAD = 50

# The coefficients of 1, x and x².
_Curve = tuple[Fraction, Fraction, Fraction]
# The size at each point of a line, along which only the batch or only the length changes.
_Line = Callable[[int], Size]


@dataclass
class PassRun:
    """What one pass at one size allocated."""

    size: Size
    blocks: list[Block]
    ops: int
    # The ids of the parameters that got a gradient.
    trained: set[int]
    # Whether a size came from the values in a tensor.
    is_value_dependent: bool

    @cached_property
    def order(self) -> int:
        """Equal for runs that allocate and free in the same order."""
        return hash(tuple((b.location, b.kernel, b.part, b.freed) for b in self.blocks))

    @cached_property
    def bytes(self) -> list[int]:
        return [block.bytes for block in self.blocks]


class Limits(NamedTuple):
    """How far a ladder goes."""

    batch: int
    length: int
    # The largest batch times length.
    tokens: int
    tolerance: float


class _Piece(NamedTuple):
    """A stretch of a line, with a curve for each block of the run at its start."""

    low: int
    high: int
    first: PassRun
    curves: list[_Curve]


class Ladder:
    def __init__(
        self, run_at: Callable[[Size, float], PassRun], example: PassRun, limits: Limits
    ) -> None:
        """`run_at` takes a size, and the most ops that the run may take."""
        self._run_at = run_at
        self.example = example
        self._limits = limits
        self._runs: dict[Size, PassRun | None] = {example.size: example}
        self._budget = max(_BUDGET_RUNS * (example.ops + _OVERHEAD), _BUDGET_OPS)
        self._allowed = self._spent = 0.0
        self._reason: str | None = None
        self._is_ended = False
        self._spans: list[tuple[Span, PassRun, list[tuple[float, ...]]]] = []
        self._add_rung(example)

    def end(self, reason: str) -> None:
        """Hold for the example's size alone."""
        self._reason, self._is_ended = reason, True

    def climb(self) -> None:
        if self._is_ended:
            return
        example, limits = self.example.size, self._limits
        # The first lines may not take all of the budget, as a loop over the length would.
        self._allowed = self._budget / 4
        shortest = example.length and min(example.length, _FIRST_LENGTH)
        starts = (
            Size(batch, length)
            for batch in (example.batch and _FIRST_BATCH, example.batch)
            for length in (shortest, example.length)
        )
        start = next(filter(self._run, starts))
        self._along_batch(start)
        self._allowed = self._budget * 0.7
        longest = start.length and max(limits.length, example.length or 0)
        pieces = self._along_length(start.batch, start.length or 0, longest or 0)
        self._allowed = self._budget
        for piece in pieces:
            self._add_spans(piece)
            if (start.batch or 0) > 1:
                for single in self._along_length(1, piece.low, piece.high):
                    self._add(single, None)

    def try_batch(self, batch: int) -> None:
        """Add one rung at the example's length, if it runs."""
        self._allowed = self._budget
        if not self._is_ended and (run := self._run(Size(batch, self.example.size.length))):
            self._add_rung(run)

    def result(self) -> Pass:
        """Blocks whose bytes are equal in every span of a timeline share an entry."""
        by_outline: dict[int, list[tuple[Span, PassRun, list[tuple[float, ...]]]]] = {}
        for entry in self._spans:
            by_outline.setdefault(entry[1].order, []).append(entry)
        timelines: list[list[Allocation]] = []
        for entries in by_outline.values():
            distinct: dict[tuple[tuple[float, ...], ...], int] = {}
            columns = zip(*(polynomials for _, _, polynomials in entries), strict=True)
            allocations = [
                Allocation(
                    *block.location,
                    block.kernel.removeprefix("aten::"),
                    block.backward,
                    block.part,
                    block.freed,
                    distinct.setdefault(column, len(distinct)),
                )
                for block, column in zip(entries[0][1].blocks, columns, strict=True)
            ]
            for at, (span, _, _) in enumerate(entries):
                span.timeline, span.bytes = len(timelines), [list(c[at]) for c in distinct]
            timelines.append(allocations)
        ran = [size for size, run in self._runs.items() if run]
        rungs = sorted(ran, key=lambda size: (size.length or 0, size.batch or 0))
        return Pass(timelines, [span for span, _, _ in self._spans], rungs, self._reason)

    # Spans

    def _add_spans(self, lengths: _Piece) -> None:
        """Multiply a piece along the length by the piece along the batch that starts with it."""
        start = lengths.first.size
        first, *others = self._along_batch(start)
        for batches in others:
            self._add(None, batches)
        if first.low < first.high and lengths.low < lengths.high:
            # Only as many samples of the longest length as can be computed.
            batch = min(first.high, max(self._limits.tokens // lengths.high, 2 * first.low))
            corner = self._run(Size(batch, lengths.high))
            if corner and self._agrees(corner, lengths, first):
                tokens = max(batch * lengths.high, first.high * lengths.low)
                self._add(lengths, first, tokens if batch < first.high else None)
                return
            if corner:
                self._add_rung(corner)
        if first.low < first.high:
            self._add(None, first)
        if lengths.low < lengths.high or first.low == first.high:
            self._add(lengths, None)

    def _agrees(self, run: PassRun, lengths: _Piece, batches: _Piece) -> bool:
        if run.order != lengths.first.order:
            return False
        terms = [(run.size.batch or 0) ** b * (run.size.length or 0) ** n for b, n in POWERS]
        return all(
            abs(sum(c * term for c, term in zip(polynomial, terms, strict=False)) - actual)
            <= self._limits.tolerance * actual
            for polynomial, actual in set(zip(_product(lengths, batches), run.bytes, strict=True))
        )

    def _add(
        self, lengths: _Piece | None, batches: _Piece | None, tokens: int | None = None
    ) -> None:
        piece = lengths or batches
        assert piece
        low = piece.first.size
        high = Size(
            low.batch and (batches.high if batches else low.batch),
            low.length and (lengths.high if lengths else low.length),
        )
        is_open = bool(
            batches
            and batches.low < batches.high == self._last_batch(low)
            and not any(curve[2] for curve in batches.curves)
        )
        span = Span(low, high, 0, [], tokens, is_open)
        self._spans.append((span, piece.first, _product(lengths, batches)))

    def _add_rung(self, run: PassRun) -> None:
        span = Span(run.size, run.size, 0, [])
        self._spans.append((span, run, [(float(count),) for count in run.bytes]))

    # Lines

    def _last_batch(self, start: Size) -> int:
        most = min(self._limits.batch, self._limits.tokens // (start.length or 1))
        return max(most, 4, start.batch or 0)

    def _along_batch(self, start: Size) -> list[_Piece]:
        if start.batch is None:
            return self._pieces(lambda _: start, 0, 0, 0)
        last, example = self._last_batch(start), self.example.size.batch or 0
        return self._pieces(lambda batch: Size(batch, start.length), start.batch, last, example)

    def _along_length(self, batch: int | None, low: int, high: int) -> list[_Piece]:
        example = self.example.size.length or 0
        return self._pieces(lambda length: Size(batch, length or None), low, high, example)

    def _pieces(self, line: _Line, low: int, high: int, example: int) -> list[_Piece]:
        if whole := self._fit(line, low, high):
            return [whole]
        rungs = self._rungs(line, low, high, example)
        pieces = self._group(line, rungs)
        edges = set()
        for below, above in pairwise(pieces):
            if len({run.order for _, run in self._ran(line, below.high, above.low)}) > 1:
                edges.add(above.low - 1)
                if above.low < above.high:
                    edges.add(below.high + 1)
        edges = {edge for edge in sorted(edges) if self._run(line(edge))}
        return self._group(line, sorted({*rungs, *edges})) if edges else pieces

    def _rungs(self, line: _Line, low: int, high: int, example: int) -> list[int]:
        """Run each power of two. Where the model refuses one, find the last size that it takes."""
        powers = (2**power for power in range(high.bit_length()))
        rungs: list[int] = []
        for rung in sorted({low, high, example, *powers}):
            if low <= rung <= high and self._run(line(rung)):
                rungs.append(rung)
            elif rungs and example < rung <= high:
                last, middle = rungs[-1], rungs[-1] + 1
                while last < middle < rung:
                    last, rung = (middle, rung) if self._run(line(middle)) else (last, middle)
                    middle = (last + rung) // 2
                return sorted({*rungs, last})
        return rungs

    def _group(self, line: _Line, rungs: list[int]) -> list[_Piece]:
        """Cover the rungs with pieces that are as long as they can be."""
        pieces: list[_Piece] = []
        for at, low in enumerate(rungs):
            covered = pieces[-1].high if pieces else -1
            if low >= covered:
                ends = (end for end in reversed(rungs[at:]) if end > covered)
                found = next(filter(None, (self._fit(line, low, end) for end in ends)), None)
                pieces += [found] if found else []
        return pieces

    def _fit(self, line: _Line, low: int, high: int) -> _Piece | None:
        """Return the piece from `low` to `high`, if all runs between them lie on its curves.

        From length 16 to 4,096, a line through both ends is checked at 257. A score matrix misses
        that line, so 256 is run too, and a parabola through the three is checked at 257.
        """
        first = self._run(line(low))
        if first is None:
            return None
        if low == high:
            return _Piece(low, high, first, [_curve(((low, count),)) for count in first.bytes])
        # Just past a power of two, padding to any block shows most.
        check = max(2 ** (math.isqrt(low * high).bit_length() - 1) + 1, low + 1)
        check = min(check, high)
        if any(run.order != first.order for _, run in self._ran(line, low, high)):
            return None
        # An error at the check could be this many times larger at the start.
        tolerance = self._limits.tolerance * low / check
        middle = check - 1 if check - 1 > low else check + 1
        for nodes in ((low, high), (low, middle, high)):
            for at in (check, *nodes):
                run = self._run(line(at), 2 * first.ops + _OVERHEAD) if at <= high else None
                if run is None or run.order != first.order:
                    return None
            ran = dict(self._ran(line, low, high))
            if len(nodes) > 2 and len(ran) <= len(nodes):
                return None
            if curves := _curves({at: run.bytes for at, run in ran.items()}, nodes, tolerance):
                return _Piece(low, high, first, curves)
        return None

    # Runs

    def _ran(self, line: _Line, low: int, high: int) -> list[tuple[int, PassRun]]:
        """Return the runs that were made on a line, from `low` to `high`."""
        return [
            (at, run)
            for size, run in self._runs.items()
            for at in {size.batch or 0, size.length or 0}
            if run and low <= at <= high and line(at) == size
        ]

    def _run(self, size: Size, max_ops: float = math.inf) -> PassRun | None:
        if size in self._runs:
            return self._runs[size]
        left = self._allowed - self._spent
        try:
            if left < _OVERHEAD:
                raise TooManyOps
            run = self._run_at(size, min(left, max_ops))
        except TooManyOps:
            self._spent += max(0, min(left, max_ops))
            if left < max_ops:
                self._reason = self._reason or "other sizes run too many ops to try them all"
            return None
        except Exception as error:
            self._spent += _OVERHEAD + self.example.ops / 10
            self._reason = self._reason or f"it fails at {size} ({reason_of(error)})"
            self._runs[size] = None
            return None
        is_new = all(other is None or other.order != run.order for other in self._runs.values())
        # Each new order of ops is stored, and so costs more.
        self._spent += (run.ops + _OVERHEAD) * (3 if is_new else 1)
        self._runs[size] = run
        return run


def _curves(
    runs: dict[int, list[int]], nodes: Sequence[int], tolerance: float
) -> list[_Curve] | None:
    """Lay each block's curve through its bytes at `nodes`. None if another run is off it."""
    columns = list(zip(*runs.values(), strict=True))
    curves = {}
    for column in set(columns):
        points = dict(zip(runs, column, strict=True))
        a, b, c = curves[column] = _curve(tuple((at, points[at]) for at in nodes))
        if any(abs(a + b * x + c * x * x - y) > tolerance * y for x, y in points.items()):
            return None
    return [curves[column] for column in columns]


@lru_cache(4096)
def _curve(points: tuple[tuple[int, int], ...]) -> _Curve:
    """Return the polynomial through one, two or three points."""
    (x0, y0), *others = points
    slopes = [Fraction(y - y0, x - x0) for x, y in others]
    if len(others) < 2:
        slope = slopes[0] if slopes else Fraction(0)
        return y0 - slope * x0, slope, Fraction(0)
    (x1, _), (x2, _) = others
    bend = (slopes[1] - slopes[0]) / (x2 - x1)
    slope = slopes[0] - bend * (x0 + x1)
    return y0 - slope * x0 - bend * x0 * x0, slope, bend


def _product(lengths: _Piece | None, batches: _Piece | None) -> list[tuple[float, ...]]:
    """Return each block's polynomial in both dimensions, from two pieces that start at one run."""
    piece = lengths or batches
    assert piece
    found: dict[tuple[int, int, int], tuple[float, ...]] = {}
    polynomials = []
    for at, base in enumerate(piece.first.bytes):
        by_length = lengths.curves[at] if lengths else None
        by_batch = batches.curves[at] if batches else None
        key = (id(by_length), id(by_batch), base)
        if key not in found:
            scale = Fraction(base or 1)
            g, h = (curve or (scale, Fraction(0), Fraction(0)) for curve in (by_batch, by_length))
            terms = [float(g[b] * h[n] / scale) for b, n in POWERS]
            while terms and not terms[-1]:
                terms.pop()
            found[key] = tuple(terms)
        polynomials.append(found[key])
    return polynomials
