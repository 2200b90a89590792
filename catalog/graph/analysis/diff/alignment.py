"""Pairs up the items of two sequences, keeping their order."""

from collections.abc import Callable, Hashable, Sequence

Pairs = list[tuple[int, int]]
# An item's descriptions, from the most exact to the loosest.
Keys = Sequence[Hashable]

# Beyond this many comparisons, items are paired greedily, in linear time.
_MAX_CELLS = 250_000
_GAP = 1.0


def align(first: Sequence[Keys], second: Sequence[Keys], costs: Sequence[float]) -> Pairs:
    """Return the cheapest pairing. Two items cost `costs[n]` if key `n` is the first they share.

    An item left over costs 1, and two that share no key are never paired. Among equal choices,
    the earlier items are paired: of three identical blocks and four, the last is the new one.
    """
    shorter = min(len(first), len(second))
    head = next((n for n in range(shorter) if first[n][0] != second[n][0]), shorter)
    tail = next(
        (n for n in range(shorter - head) if first[-1 - n][0] != second[-1 - n][0]), shorter - head
    )
    rows, columns = first[head : len(first) - tail], second[head : len(second) - tail]

    def cost(row: int, column: int) -> float | None:
        for mine, theirs, price in zip(rows[row], columns[column], costs, strict=True):
            if mine == theirs:
                return price
        return None

    if len(rows) * len(columns) > _MAX_CELLS:
        middle = _in_turn(rows, columns)
    else:
        middle = _cheapest(len(rows), len(columns), cost)
    return [
        *((n, n) for n in range(head)),
        *((head + row, head + column) for row, column in middle),
        *((len(first) - n, len(second) - n) for n in range(tail, 0, -1)),
    ]


def _cheapest(rows: int, columns: int, cost: Callable[[int, int], float | None]) -> Pairs:
    # rest[r][c] is the cost of aligning all from row r and column c on.
    rest = [[_GAP * (rows - r + columns - c) for c in range(columns + 1)] for r in range(rows + 1)]
    paired = set()
    for row in reversed(range(rows)):
        here, below = rest[row], rest[row + 1]
        for column in reversed(range(columns)):
            here[column] = _GAP + min(below[column], here[column + 1])
            price = cost(row, column)
            if price is not None and price + below[column + 1] <= here[column]:
                here[column] = price + below[column + 1]
                paired.add((row, column))
    pairs, row, column = [], 0, 0
    while row < rows and column < columns:
        if (row, column) in paired:
            pairs.append((row, column))
            row, column = row + 1, column + 1
        elif rest[row + 1][column] <= rest[row][column + 1]:
            row += 1
        else:
            column += 1
    return pairs


def _in_turn(rows: Sequence[Keys], columns: Sequence[Keys]) -> Pairs:
    """Pair the nth item of each kind with the nth, where a kind is the loosest key."""
    waiting: dict[Hashable, list[int]] = {}
    for column in reversed(range(len(columns))):
        waiting.setdefault(columns[column][-1], []).append(column)
    return [(row, waiting[key[-1]].pop()) for row, key in enumerate(rows) if waiting.get(key[-1])]
