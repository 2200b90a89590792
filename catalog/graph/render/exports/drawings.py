"""The text and SVG drawings, which show a graph as rows in execution order.

Each call of a unit is a row, so a reused layer makes no cycle. So is each functional op where
values meet: a residual stream is then one line, not an edge from every block to every later one.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from html import escape
from itertools import count

from catalog.graph.analysis.flow import Flow, group
from catalog.graph.analysis.index import GraphIndex
from catalog.graph.analysis.items import blind_ops
from catalog.graph.formatting import (
    blind_spot_text,
    counted,
    module_name,
    printable,
    some,
    symbolic_text,
)
from catalog.graph.render.exports.units import Grouping, path_of, unit_blind_spots, visits
from catalog.settings.queries import DrawingSettings

# A returned cache would run a line from every block to the last row.
_MAX_OUTPUT_EDGES = 6


@dataclass(frozen=True)
class Row:
    name: str
    type: str
    shape: str
    # The rows that feed it.
    sources: list[int]
    # The containers around it, below the root.
    scope: tuple[str, ...] = ()
    is_unit: bool = False
    is_blind: bool = False


def rows_of(structure: GraphIndex, grouping: Grouping) -> list[Row]:
    document, tensors, flow = structure.document, structure.tensors, Flow.forward(structure)
    units = structure.op_units(*grouping)
    spots, blind = unit_blind_spots(structure, units), blind_ops(structure)
    runs = visits(structure, units)
    inputs = {
        name: number
        for number, name in enumerate(t.name for t in document.tensors if t.role == "input")
    }
    rows = [
        Row(printable(tensors[name].label or name), "input", _shape(structure, name), [])
        for name in inputs
    ]
    # For each node and each input, the rows whose values it hands on.
    handed: list[set[int]] = []
    nodes, of_op = structure.nodes, group(enumerate(structure.nodes.ops))

    def arriving(sources: Iterable[int], names: Iterable[str]) -> set[int]:
        earlier = (row for node in sources if node < len(handed) for row in handed[node])
        return {*earlier, *(inputs[name] for name in names if name in inputs)}

    def held_by(names: list[str]) -> list[int]:
        return sorted(arriving((n for name in names for n in nodes.makers.get(name, ())), names))

    for unit, indexes in runs:
        own = [node for index in indexes for node in of_op.get(index, ())]
        arrived = [arriving(nodes.sources[node], nodes.reads[node]) for node in own]
        ops = [document.ops[index] for index in indexes]
        results = [op.outputs[0] for op in ops if op.outputs]
        shape = _shape(structure, results[-1]) if results else ""
        scope, feeders = structure.scopes[indexes[0]], sorted(set().union(*arrived))
        if unit is not None:
            path = path_of(structure, unit)
            name, kind = module_name(flow.name(unit)), structure.modules[path].type
            is_call = isinstance(unit, int)
            around = structure.names_along(path)[1:-1] if is_call else scope[1 : scope.index(path)]
            is_blind = spots.get(unit, 0) > 0
            rows.append(
                Row(printable(name), printable(kind), shape, feeders, around, True, is_blind)
            )
        # Values do not meet in an op of several nodes: each range stays apart for a later slice.
        elif (is_blind := indexes[0] in blind) or (len(feeders) > 1 and results and len(own) == 1):
            name = f"{printable(ops[0].name)}()"
            if grouping.by == "call":
                scope = structure.names_along(ops[0].via or ops[0].module)
            rows.append(Row(name, "", shape, feeders, scope[1:], is_blind=is_blind))
        else:
            handed += arrived
            continue
        handed += [{len(rows) - 1}] * len(own)

    if document.outputs:
        every = held_by([*document.outputs, *document.output_reads])
        rows.append(_output_row(structure, held_by(document.outputs[:1]), every))
    return rows


def _shape(structure: GraphIndex, tensor: str) -> str:
    return symbolic_text(structure.symbolic_shape(tensor), structure.tensors[tensor].shape)


def _output_row(structure: GraphIndex, first: list[int], every: list[int]) -> Row:
    name, *others = structure.document.outputs
    shape = _shape(structure, name)
    if len(every) > _MAX_OUTPUT_EDGES and others and first:
        return Row("output", f"{len(others)} more not drawn", shape, first)
    return Row("output", "", f"{len(others) + 1} tensors" if others else shape, every)


def last_readers(rows: list[Row]) -> dict[int, int]:
    """For each row that feeds any, the last row that it feeds."""
    return {source: number for number, row in enumerate(rows) for source in row.sources}


def write_text(structure: GraphIndex, grouping: Grouping) -> str:
    """Draw for the terminal, in the manner of `git log --graph`. Values flow downwards."""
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


# In pixels. The font is monospaced, so that a text's width is known without measuring it.
_CHAR, _BOX, _GAP, _TITLE, _PAD, _LANE, _MARGIN = 7.3, 26, 16, 20, 8, 12, 12
_LINE, _MUTED = "#475569", "#64748b"
_UNIT, _PLAIN, _BLIND = ("#eef2ff", "#6366f1"), ("#ffffff", "#94a3b8"), ("#fef3c7", "#d97706")


def write_svg(structure: GraphIndex, grouping: Grouping) -> str:
    return _draw(structure, rows_of(structure, grouping), [])


def write_to_fit(structure: GraphIndex) -> str:
    """Draw the deepest level that fits in a notebook's cell."""
    limit = DrawingSettings.load().notebook_max_rows
    rows = rows_of(structure, Grouping())
    if len(rows) <= limit:
        return _draw(structure, rows, [])
    depth, rows = 1, rows_of(structure, Grouping(1))
    for deeper in range(2, max(map(structure.depth, structure.modules)) + 1):
        if len(more := rows_of(structure, Grouping(deeper))) > limit:
            break
        depth, rows = deeper, more
    notes = [f'Drawn at depth {depth}. graph.export("svg") draws every layer.']
    if len(rows) > limit:
        notes.append(f"Not drawn: the last {counted(len(rows) - limit, 'row')}.")
    return _draw(structure, rows[:limit], notes)


def _draw(structure: GraphIndex, rows: list[Row], notes: list[str]) -> str:
    levels = max((len(row.scope) for row in rows), default=0)
    tops, boxes, bottom = _place(rows)
    titles = [f"{structure.own_name(p)}: {structure.modules[p].type}" for p, *_ in boxes]
    # Titles stand to the left of the column's arrows.
    widths = [len(f"{row.name}  {row.type}  {row.shape}") for row in rows]
    width = round(max([*widths, *(2 * len(title) for title in titles), 20]) * _CHAR) + 2 * _PAD
    left = _MARGIN + levels * _PAD
    parts = []
    for title, (_, level, top, end) in zip(titles, boxes, strict=True):
        inset = (levels - level) * _PAD
        parts.append(
            f'<rect x="{left - inset}" y="{top}" width="{width + 2 * inset}" height="{end - top}"'
            ' rx="8" fill="#64748b" fill-opacity="0.06" stroke="#cbd5e1"/>'
        )
        parts.append(_text(left - inset + _PAD, top + 14, printable(title), _MUTED))
    edges, right = _edges(rows, tops, left, width, left + width + levels * _PAD)
    parts += edges
    parts += [_box(row, left, top, width) for row, top in zip(rows, tops, strict=True)]

    notes = [*notes, *(printable(blind_spot_text(s)) for s in structure.document.blind_spots)]
    for note in notes:
        bottom += _TITLE
        parts.append(_text(_MARGIN, bottom, note, _MUTED))
        right = max(right, _MARGIN + round(len(note) * _CHAR))
    size = f'width="{right + _MARGIN}" height="{bottom + _MARGIN}"'
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {right + _MARGIN}'
        f' {bottom + _MARGIN}" role="img" font-family="monospace" font-size="12">\n'
        f"<title>{escape(printable(structure.modules[''].type))}</title>\n"
        f'<rect {size} rx="8" fill="#ffffff"/>\n' + "\n".join(parts) + "\n</svg>\n"
    )


def _place(rows: list[Row]) -> tuple[list[int], list[tuple[str, int, int, int]], int]:
    """Return each row's top; each container's path, level, top and bottom; and the height."""
    tops: list[int] = []
    boxes = []
    opened: list[tuple[str, int]] = []
    y = _MARGIN
    for row in [*rows, None]:
        scope = row.scope if row else ()
        while tuple(path for path, _ in opened) != scope[: len(opened)]:
            y += _PAD
            path, top = opened.pop()
            boxes.append((path, len(opened), top, y))
        if row:
            y += _GAP if tops else 0
            for path in scope[len(opened) :]:
                opened.append((path, y))
                y += _TITLE
            tops.append(y)
            y += _BOX
    return tops, boxes[::-1], y


def _edges(
    rows: list[Row], tops: list[int], left: int, width: int, side: int
) -> tuple[list[str], int]:
    """Return the arrows, and how far to the right they reach."""
    parts = []
    middle, right = left + width // 2, left + width
    far: dict[int, list[int]] = {}
    for number, row in enumerate(rows):
        for source in row.sources:
            if source == number - 1:
                parts.append(_line(f"M{middle} {tops[source] + _BOX}V{tops[number] - 5}"))
                parts.append(f'<path d="M{middle} {tops[number]}l-4 -7h8z" fill="{_LINE}"/>')
            else:
                far.setdefault(source, []).append(number)
    # One lane for each source, the shortest innermost, so that few lines cross.
    taken: list[set[int]] = [set() for _ in rows]
    reach = side
    for source, targets in sorted(far.items(), key=lambda item: item[1][-1] - item[0]):
        span = taken[source : targets[-1]]
        busy = set().union(*span)
        lane = next(lane for lane in count(1) if lane not in busy)
        for lanes in span:
            lanes.add(lane)
        x = side + lane * _LANE
        reach = max(reach, x)
        start = f"M{right} {tops[source] + _BOX - 7}H{x - 6}q6 0 6 6"
        for target in targets:
            y = tops[target] + 8
            parts.append(_line(f"{start}V{y - 6}q0 6 -6 6H{right + 5}"))
            parts.append(f'<path d="M{right} {y}l7 -4v8z" fill="{_LINE}"/>')
            start = f"M{x} {y - 6}"
    return parts, reach


def _box(row: Row, left: int, top: int, width: int) -> str:
    fill, stroke = _BLIND if row.is_blind else _UNIT if row.is_unit else _PLAIN
    details = f"{row.type}  {row.shape}".strip()
    return (
        f'<rect x="{left}" y="{top}" width="{width}" height="{_BOX}"'
        f' rx="{4 if row.is_unit else _BOX // 2}" fill="{fill}" stroke="{stroke}"/>'
        + _text(left + _PAD, top + 17, row.name, "#0f172a")
        + _text(left + width - _PAD, top + 17, details, _MUTED, "end")
    )


def _line(path: str) -> str:
    return f'<path d="{path}" fill="none" stroke="{_LINE}"/>'


def _text(x: int, y: int, text: str, colour: str, anchor: str = "start") -> str:
    return f'<text x="{x}" y="{y}" fill="{colour}" text-anchor="{anchor}">{escape(text)}</text>'
