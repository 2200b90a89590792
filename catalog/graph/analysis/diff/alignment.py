"""Pairs up the items of two sequences, keeping their order."""

import heapq
from collections.abc import Hashable, Sequence
from itertools import count
from typing import NamedTuple

Pairs = list[tuple[int, int]]
# An item's descriptions, from the most exact to the loosest.
Keys = Sequence[Hashable]

# The search is exact for this many steps and passes over the items, which cover some hundreds of
# edits at any length. Then it drops paths over `_BEAM` items behind the best, and so stays linear.
_EXACT_STEPS = 200_000
_EXACT_PASSES = 500
_BEAM = 32


class _Stretch(NamedTuple):
    """Items paired one to one from `row` and `column` on, after those of `previous`."""

    row: int
    column: int
    length: int
    previous: "_Stretch | None"


def align(first: Sequence[Keys], second: Sequence[Keys], costs: Sequence[float]) -> Pairs:
    """Return the cheapest pairing. Two items cost `costs[n]` if key `n` is the first they share.

    An item left over costs 1, and two that share no key are never paired. Among equal choices,
    the earlier items are paired: of three identical blocks and four, the last is the new one.

    With each layer's settings and its type as keys, and costs of 0 and 1:

        first    Linear(4)           ReLU  Linear(2)
        second   Linear(8)  Dropout  ReLU  Linear(2)     ->  [(0, 0), (1, 2), (2, 3)]

    That costs 1 for the wider Linear, and 1 for the Dropout that is left over.
    """
    shorter = min(len(first), len(second))
    head = next((n for n in range(shorter) if first[n][0] != second[n][0]), shorter)
    tail = next(
        (n for n in range(shorter - head) if first[-1 - n][0] != second[-1 - n][0]), shorter - head
    )
    rows, columns = first[head : len(first) - tail], second[head : len(second) - tail]
    runs, run = [], _cheapest(rows, columns, costs) if rows and columns else None
    while run:
        runs.append(run)
        run = run.previous
    pairs = [
        *((n, n) for n in range(head)),
        *((head + r.row + n, head + r.column + n) for r in runs[::-1] for n in range(r.length)),
        *((len(first) - n, len(second) - n) for n in range(tail, 0, -1)),
    ]
    # Move each pair up to the first free items, where those pair as cheaply.
    free = 0, 0
    for number, (row, column) in enumerate(pairs):
        if (row, column) != free:
            price = _price(first[row], second[column], costs)
            choices = free, (row, free[1]), (free[0], column), (row, column)
            pairs[number] = next(
                c for c in choices if _price(first[c[0]], second[c[1]], costs) == price
            )
        free = pairs[number][0] + 1, pairs[number][1] + 1
    return pairs


def _price(mine: Keys, theirs: Keys, costs: Sequence[float]) -> float | None:
    return next((cost for a, b, cost in zip(mine, theirs, costs, strict=True) if a == b), None)


def _cheapest(
    rows: Sequence[Keys], columns: Sequence[Keys], costs: Sequence[float]
) -> _Stretch | None:
    """Search the edit graph with A*, keeping the furthest point of each diagonal, as Myers does."""
    height, width = len(rows), len(columns)
    order = count()
    # The least total cost; progress, negated; a tie-breaker; the cost so far; the point; its path.
    queue: list[tuple[float, int, int, float, int, int, _Stretch | None]] = [
        (0, 0, 0, 0, 0, 0, None)
    ]
    furthest: dict[int, int] = {}
    steps = compared = best = 0

    def push(cost: float, row: int, column: int, path: _Stretch | None) -> None:
        if row <= height and column <= width and row > furthest.get(column - row, -1):
            least = cost + abs((width - column) - (height - row))
            heapq.heappush(queue, (least, -row - column, next(order), cost, row, column, path))

    while True:
        *_, cost, row, column, path = heapq.heappop(queue)
        is_exact = steps <= _EXACT_STEPS and compared <= _EXACT_PASSES * height
        if row <= furthest.get(column - row, -1) or (not is_exact and row + column < best - _BEAM):
            continue
        start = row
        while row < height and column < width and rows[row][0] == columns[column][0]:
            row, column = row + 1, column + 1
        if length := row - start:
            path = _Stretch(start, column - length, length, path)
        if (row, column) == (height, width):
            return path
        furthest[column - row] = row
        steps, compared, best = steps + 1, compared + length, max(best, row + column)
        if row < height and column < width:
            price = _price(rows[row], columns[column], costs)
            if price is not None:
                push(cost + price, row + 1, column + 1, _Stretch(row, column, 1, path))
        push(cost + 1, row + 1, column, path)
        push(cost + 1, row, column + 1, path)
