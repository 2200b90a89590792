"""A Cypher result as a table, JSON or CSV."""

import csv
import io
import json
import sys
import unicodedata
from enum import StrEnum
from typing import Any

from catalog.cli.answers import Body
from catalog.cli.tables import literal, show_json, show_table
from catalog.cli.terminal import note, say
from catalog.graph.formatting import counted

# The properties that tell a node from others of its label.
_NAMING = ("path", "name", "number", "index", "id")


class Format(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"


def show_rows(body: Body, format: Format) -> None:
    columns, rows = body["columns"], body["rows"]
    if format == Format.json:
        show_json(body)
    elif format == Format.csv:
        _show_csv([columns, *rows])
    else:
        headings = [
            (">" if all(_is_number(row[position]) for row in rows) else "<") + name
            for position, name in enumerate(columns)
        ]
        show_table(headings, [[_brief(value) for value in row] for row in rows])
        note(counted(len(rows), "row"))
    if body["truncated"]:
        note("Warning: the server's limit left rows out. Page with ORDER BY, SKIP and LIMIT.")


def _show_csv(rows: list[list[Any]]) -> None:
    text = io.StringIO()
    csv.writer(text).writerows([_csv_cell(value) for value in row] for row in rows)
    if sys.stdout.isatty():
        say(text.getvalue().removesuffix("\r\n"))
    else:
        sys.stdout.buffer.write(text.getvalue().encode(errors="backslashreplace"))


def _csv_cell(value: Any) -> str:
    if not isinstance(value, str):
        return "" if value is None else json.dumps(value, ensure_ascii=False)
    # A spreadsheet would run such text as a formula. The apostrophe makes it text again.
    start = unicodedata.normalize("NFKC", value).lstrip()[:1]
    return f"'{value}" if start in ("=", "+", "-", "@") or value[:1] in ("\t", "\r") else value


def _is_number(value: Any) -> bool:
    return value is None or type(value) in (int, float)


def _brief(value: Any) -> str:
    match value:
        case {"$kind": "node", "labels": list(labels), "properties": dict(properties)}:
            naming = [f"{key}: {properties[key]!r}" for key in _NAMING if key in properties]
            naming = naming[:1] if "path" in properties else naming
            return f"(:{':'.join(map(str, labels))} {{{', '.join(naming)}}})"
        case {"$kind": "relationship", "type": name}:
            return f"[:{name}]"
        case {"$kind": "path", "nodes": [{"id": _}, *_] as nodes, "relationships": list(links)}:
            text = _brief(nodes[0])
            for link, node in zip(links, nodes[1:], strict=False):
                step = f"-{_brief(link)}->" if link["end"] == node["id"] else f"<-{_brief(link)}-"
                text += step + _brief(node)
            return text
        case list():
            return f"[{', '.join(map(_brief, value))}]"
        case "":
            return '""'
    return literal(value)
