"""A self-contained SVG: one column of boxes in execution order, with longer edges at its side."""

from html import escape
from itertools import count

from catalog.graph.analysis.index import GraphIndex
from catalog.graph.formatting import blind_spot_text, counted, printable
from catalog.graph.render.exports.rows import Row, rows_of
from catalog.graph.render.exports.units import Grouping
from catalog.settings.queries import DrawingSettings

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
