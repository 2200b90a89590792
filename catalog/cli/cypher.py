"""Commands for raw Cypher and saved queries, with rows as a table, JSON or CSV."""

import csv
import io
import json
import sys
import unicodedata
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from catalog.cli.options import Json, description_text, group, typed_pairs
from catalog.cli.output import (
    Body,
    literal,
    moment,
    note,
    say,
    show,
    show_fields,
    show_json,
    show_list,
    show_table,
)
from catalog.client import Client
from catalog.graph.formatting import counted
from catalog.textfiles import decode_text, read_text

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


Query = Annotated[
    str, typer.Argument(metavar="QUERY", help="Cypher, @FILE to read it, or - for standard input.")
]
Bound = Annotated[str | None, typer.Option("--model", "-m", help="The model that $graph is.")]
Parameters = Annotated[
    list[str] | None,
    typer.Option("--param", "-p", metavar="NAME=VALUE", help="$NAME, as JSON or plain text."),
]
Output = Annotated[Format, typer.Option("--format", "-f", help="How to print the rows.")]
Csv = Annotated[bool, typer.Option("--csv", help="The same as --format csv.")]
Saved = Annotated[str, typer.Argument(metavar="NAME", help="The saved query's name.")]


def cypher(
    text: Query,
    model: Bound = None,
    parameters: Parameters = None,
    format: Output = Format.table,
    json: Json = False,
    csv: Csv = False,
) -> None:
    """Run a Cypher query that only reads."""
    body = Client().cypher(_read(text), typed_pairs(parameters, "--param"), model)
    show_rows(body, _chosen(format, json, csv))


def schema(json: Json = False) -> None:
    """Show the labels and relationships to write Cypher against, with examples."""
    show(Client().schema(), _show_schema, json)


query = group("Save, list and run named Cypher queries.")


@query.command("save")
def save(
    name: Saved,
    text: Query,
    model: Bound = None,
    parameters: Parameters = None,
    description: Annotated[str, typer.Option(help="Markdown, or @FILE to read it.")] = "",
    display: Annotated[
        str, typer.Option(help="On the dashboard: table, graph or chart.")
    ] = "table",
    pinned: Annotated[bool, typer.Option("--pin", help="Show it on the overview.")] = False,
    json: Json = False,
) -> None:
    """Save a query for the team, or replace one."""
    details = {"description": description_text(description), "display": display, "pinned": pinned}
    body = Client().save_query(
        name, _read(text), typed_pairs(parameters, "--param"), model, **details
    )
    show(body, lambda saved: say(f"Saved {saved['name']}."), json)


@query.command("list")
def list_queries(json: Json = False) -> None:
    """List the saved queries."""
    show_list(
        Client().queries(),
        {
            "NAME": lambda saved: saved["name"],
            "TEAM": lambda saved: saved["team"],
            "PINNED": lambda saved: "yes" * saved["pinned"],
            "UPDATED": lambda saved: moment(saved["updated_at"]),
            "DESCRIPTION": lambda saved: saved["description"].partition("\n")[0],
        },
        "No saved queries. Save one with: catalog query save NAME QUERY",
        json,
    )


@query.command("show")
def show_query(name: Saved, json: Json = False) -> None:
    """Show a saved query."""
    show(Client().query(name), _show_saved, json)


@query.command("run")
def run(
    name: Saved,
    model: Bound = None,
    parameters: Parameters = None,
    format: Output = Format.table,
    json: Json = False,
    csv: Csv = False,
) -> None:
    """Run a saved query."""
    body = Client().run_query(name, typed_pairs(parameters, "--param"), model)
    show_rows(body, _chosen(format, json, csv))


@query.command("pin")
def pin(
    name: Saved, undo: Annotated[bool, typer.Option("--undo", help="Take it off.")] = False
) -> None:
    """Show a saved query's result on the dashboard's overview."""
    Client().update_query(name, pinned=not undo)
    say(f"{name} is {'no longer ' * undo}pinned.")


@query.command("delete")
def delete(name: Saved) -> None:
    """Delete a saved query."""
    Client().delete_query(name)
    say(f"Deleted {name}.")


def _read(text: str) -> str:
    if text == "-":
        return decode_text(sys.stdin.buffer.read(), "Standard input")
    return read_text(Path(text[1:]).expanduser()) if text.startswith("@") else text


def _chosen(format: Format, json: bool, csv: bool) -> Format:
    return Format.json if json else Format.csv if csv else format


def _show_saved(saved: Body) -> None:
    fields = ("name", "description", "model", "parameters", "display", "pinned", "team")
    updated = f"{moment(saved['updated_at'])} by {saved['updated_by']}"
    show_fields({name.title(): saved[name] for name in fields} | {"Updated": updated})
    say(f"\n{saved['query']}")


def _show_schema(guide: Body) -> None:
    show_table(
        ["LABEL", "PROPERTIES"], [(item["label"], item["properties"]) for item in guide["labels"]]
    )
    say()
    show_table(
        ["RELATIONSHIP", "MEANING"],
        [
            (f"(:{link['start']})-[:{link['type']}]->(:{link['end']})", link["description"])
            for link in guide["relationships"]
        ],
    )
    for example in guide["examples"]:
        say(f"\n// {example['title']}\n{example['query'].strip()}")
