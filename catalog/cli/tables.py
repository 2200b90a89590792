"""Plain tables, and the numbers and times in them. No cell is ever cut short or read as markup."""

import json
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from catalog.cli.terminal import printable, say

# One long cell would otherwise push every other row's columns off the screen.
_WIDEST_COLUMN = 72


def show_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns, but for empty ones. A ">" or "<" before a heading aligns it."""
    body = [[cell(value) for value in row] for row in rows]
    columns = []
    for position, heading in enumerate(headings):
        cells = [row[position] for row in body]
        if any(cells) or not body:
            title = heading[1:] if heading[:1] in "<>" else heading
            columns.append(_align([cell(title), *cells], right=heading[:1] == ">"))
    for line in zip(*columns, strict=True):
        say("  ".join(line).rstrip())


def show_fields(fields: Mapping[str, object]) -> None:
    """Print one name and value a line, leaving out the empty ones."""
    filled = {name: text for name, value in fields.items() if (text := cell(value))}
    for name, text in zip(_align(list(filled), right=False), filled.values(), strict=True):
        say(f"{name}  {text}")


def show_json(body: Any) -> None:
    # Escaping all but ASCII keeps control characters from the terminal, and loses nothing.
    print(json.dumps(body, indent=2))


def cell(value: object) -> str:
    """Return a value as one line of text."""
    if value is None:
        return ""
    if isinstance(value, Mapping):
        return ", ".join(f"{cell(key)}={literal(item)}" for key, item in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(literal(item) for item in value)
    return literal(value)


def literal(value: object) -> str:
    """Return text as it is and anything else as JSON, on one line."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")


def count(number: float | None) -> str:
    """11689512 gives "11.7M"."""
    return _scaled(number, 1000, ("", "K", "M", "G", "T", "P", "E"))


def size(number: float | None) -> str:
    """3211264 gives "3.06 MiB"."""
    return _scaled(number, 1024, (" B", " KiB", " MiB", " GiB", " TiB", " PiB"))


def duration(seconds: float | None) -> str:
    """0.01234 gives "12.3 ms"."""
    return _scaled(seconds and seconds * 1e6, 1000, (" µs", " ms", " s"))


def moment(timestamp: str | None) -> str:
    """Return an ISO timestamp in local time, to the second."""
    if not timestamp:
        return ""
    return f"{datetime.fromisoformat(timestamp).astimezone():%Y-%m-%d %H:%M:%S}"


def _scaled(number: float | None, step: int, units: Sequence[str]) -> str:
    if number is None:
        return "?"
    power = 0
    while abs(number) >= 999.5 and power < len(units) - 1:
        number /= step
        power += 1
    return f"{number:.3g}{units[power]}"


def _align(cells: list[str], right: bool) -> list[str]:
    widths = [_width(text) for text in cells]
    widest = max((width for width in widths if width <= _WIDEST_COLUMN), default=0)
    gaps = [" " * (widest - width) for width in widths]
    return [gap + text if right else text + gap for text, gap in zip(cells, gaps, strict=True)]


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    letters = (letter for letter in text if not unicodedata.combining(letter))
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in letters)
