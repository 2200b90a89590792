"""A drawing for the terminal, in the manner of `git log --graph`. Values flow downwards."""

from collections.abc import Iterator
from itertools import count

from catalog.graph.analysis.index import GraphIndex
from catalog.graph.formatting import blind_spot_text, printable, some
from catalog.graph.render.exports.rows import Row, last_readers, rows_of
from catalog.graph.render.exports.units import Grouping
from catalog.settings.queries import DrawingSettings


def write_text(structure: GraphIndex, grouping: Grouping) -> str:
    rows = rows_of(structure, grouping)
    table = [
        (rails, row.name, row.type, row.shape, _remarks(row, [rows[n].name for n in unseen]))
        for row, (rails, unseen) in zip(
            rows, _rails(rows, DrawingSettings.load().text_max_lanes), strict=True
        )
    ]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ["  ".join(map(str.ljust, cells, widths)).rstrip() for cells in table]
    lines += [printable(blind_spot_text(spot)) for spot in structure.document.blind_spots]
    return "\n".join([*lines, ""])


def _remarks(row: Row, unseen: list[str]) -> str:
    remarks = ["! blind spot"] if row.is_blind else []
    return "  ".join([*remarks, f"← {some(unseen)}"] if unseen else remarks)


def _rails(rows: list[Row], max_lanes: int) -> Iterator[tuple[str, list[int]]]:
    """Yield each row's piece of the drawing, and those of its sources that found no lane."""
    last = last_readers(rows)
    lanes: dict[int, int] = {}  # Of each row that is still to be read.
    above = -1
    for number, row in enumerate(rows):
        joined = {lanes[source] for source in row.sources if source in lanes}
        unseen = [source for source in row.sources if source not in lanes]
        ending = {lanes.pop(s) for s in row.sources if s in lanes and last[s] == number}
        passing = set(lanes.values())
        # A mark right under another would look fed by it.
        free = (lane for lane in count() if lane not in passing and lane != above)
        own = min(ending) if ending else next(free)
        left, right = min(joined | {own}), max(joined | {own})
        cells = []
        for lane in range(max(passing | {right}) + 1):
            if lane == own:
                mark = "●" if row.is_unit else "○"
            elif lane in joined:
                ends, middle = ("╰╯", "┴") if lane in ending else ("├┤", "┼")
                mark = {left: ends[0], right: ends[1]}.get(lane, middle)
            else:
                mark = "│" if lane in passing else "─" if left < lane < right else " "
            cells.append(mark + ("─" if left <= lane < right else " "))
        if number in last and own < max_lanes:
            lanes[number] = own
        above = own
        yield "".join(cells).rstrip(), unseen
