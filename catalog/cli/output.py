"""What commands print and write.

Results go to standard output, and all else to standard error. No cell of a table is ever cut short
or read as markup.
"""

import json
import os
import sys
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import asdict

from catalog.errors import InvalidInput
from catalog.graph.formatting import counted, module_name, printable, printable_lines, shape_text

if TYPE_CHECKING:
    from catalog.graph.graph import Graph

# As with diff and grep: 1 is an answer ("they differ"), and 2 is a failure to give one.
EXIT_FOUND = 1
EXIT_ERROR = 2
EXIT_INTERRUPTED = 130


def say(text: str = "") -> None:
    """Print part of the result."""
    print(printable_lines(text))


def note(text: str) -> None:
    """Print progress, a warning or an error, after whatever was said so far."""
    sys.stdout.flush()
    print(printable_lines(text), file=sys.stderr, flush=True)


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
    return printable(text)


def moment(timestamp: str | None) -> str:
    """Return an ISO timestamp in local time, to the second."""
    if not timestamp:
        return ""
    return f"{datetime.fromisoformat(timestamp).astimezone():%Y-%m-%d %H:%M:%S}"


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


Body = dict[str, Any]


def show(body: Body, as_text: Callable[[Body], None], json: bool, cypher: bool = False) -> None:
    """Print an answer, then the query if it was asked for, and always the blind spots."""
    if json:
        show_json(body)
    else:
        as_text(body)
        if cypher:
            _show_query(body)
    for warning in body.get("warnings", ()):
        note(warning)
    warn_of_blind_spots(body.get("blind_spots") or [])


def confirm(body: Body, message: str, json: bool) -> None:
    """Say what a change did, or print the record that it left."""
    if json:
        show_json(body)
    else:
        say(message)


def show_list(
    body: Body, columns: Mapping[str, Callable[[Body], object]], empty: str, json: bool
) -> None:
    """Print a list's `items`, given each column's heading and how to fill it."""

    def as_text(body: Body) -> None:
        rows = [[fill(item) for fill in columns.values()] for item in body["items"]]
        if rows:
            show_table(list(columns), rows)
        else:
            note(empty)
        if body.get("next"):
            note("There are more. Raise --limit to see them.")

    show(body, as_text, json)


def warn_of_blind_spots(spots: Iterable[Mapping[str, Any]], where: str = "") -> None:
    lines = [
        f"  {spot['kind']} in {cell(module_name(spot['module']))}"
        + (f" at {cell(spot['source'])}" if spot["source"] else "")
        + (f" ({cell(spot['detail'])})" if spot["detail"] else "")
        for spot in spots
    ]
    if lines:
        note(f"Warning: {counted(len(lines), 'blind spot')}{where}, so edges may be missing:")
        note("\n".join(lines))


def warn_of_blind_spots_in(graph: "Graph") -> None:
    warn_of_blind_spots(map(asdict, graph.document.blind_spots))


def reference(item: Body) -> str:
    """Such as "ranker:3", for a job, an event or a search result."""
    return f"{item['model']}:{item['version']}"


def tensor(item: Mapping[str, Any]) -> str:
    """Such as "x (t0) 1x3x224x224 float32"."""
    name = f"{item['label']} ({item['name']})" if item["label"] else item["name"]
    return cell(f"{name} {shape_text(item['shape'])} {item['dtype']}")


def _show_query(body: Body) -> None:
    if not body.get("cypher"):
        note("No Cypher was run for this answer.")
        return
    say(f"\n{body['cypher'].strip()}")
    if body.get("parameters"):
        say(f"// {cell(body['parameters'])}")


# A slip of the hand, or of tab completion, must not replace a model's code or weights.
_PRECIOUS = {".py", ".ipynb", ".yaml", ".yml", ".zip", ".pt", ".pth", ".ckpt", ".safetensors"}


def check_writable(path: Path) -> None:
    """Fail before a long trace, and not after it."""
    if path.is_dir():
        raise InvalidInput(f"{path} is a folder. Name a file in it.")
    if path.suffix.lower() in _PRECIOUS and path.exists():
        raise InvalidInput(f"That would replace {path}. Name another file.")
    if not path.parent.is_dir():
        raise InvalidInput(f"There is no folder {path.parent} to write {path.name} in.")


def write_file(path: Path, text: str) -> None:
    """Replace a file in one step, so that a failure leaves the old one whole."""
    check_writable(path)
    if path.exists() and not path.is_file():  # Such as /dev/stdout, which must stay what it is.
        path.write_bytes(text.encode())
        return
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        draft.write_bytes(text.encode())
        draft.replace(target)
    except OSError as error:
        raise InvalidInput(f"{path} cannot be written: {error.strerror}.") from None
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def prints_to_stderr() -> Iterator[None]:
    """Keep what a model, or a program that it starts, prints out of the command's result."""
    sys.stdout.flush()
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(kept, 1)
        os.close(kept)
