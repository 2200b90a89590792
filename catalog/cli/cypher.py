"""Commands for raw Cypher and saved queries, with rows as a table, JSON or CSV."""

import csv
import io
import json
import sys
import unicodedata
from typing import Any

import click
from click import Argument

from catalog.cli.options import DESCRIPTION, JSON, choice, flag, named_values, option, text_or_file
from catalog.cli.output import (
    Body,
    confirm,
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
from catalog.textfiles import decode_text

# The properties that tell a node from others of its label.
_NAMING = ("path", "name", "number", "index", "id")


def _show_rows(body: Body, format: str, json: bool, csv: bool) -> None:
    columns, rows = body["columns"], body["rows"]
    if json or (format == "json" and not csv):
        show_json(body)
    elif csv or format == "csv":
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


QUERY = Argument(["text"], metavar="QUERY", help="Cypher, @FILE, or - for standard input.")
NAME = Argument(["name"], help="The saved query's name.")
BINDINGS = [
    option("--model", "-m", help="The model that $graph is."),
    named_values("--param", "-p", "parameters", help="$NAME, as JSON or plain text."),
]
FORMATS = [
    choice("--format", "-f", among=["table", "json", "csv"], help="How to print the rows."),
    JSON,
    flag("--csv", help="The same as --format csv."),
]


@click.command(params=[QUERY, *BINDINGS, *FORMATS])
def cypher(text: str, parameters: Body | None, model: str | None, **format: Any) -> None:
    """Run a Cypher query that only reads."""
    _show_rows(Client().cypher(_read(text), parameters, model), **format)


@click.command(params=[JSON])
def schema(json: bool) -> None:
    """Show the labels and relationships to write Cypher against, with examples."""
    show(Client().schema(), _show_schema, json)


query = click.Group("query", help="Save, list and run named Cypher queries.")


@query.command(
    "save",
    params=[
        NAME,
        QUERY,
        *BINDINGS,
        DESCRIPTION,
        option("--display", default="table", help="On the dashboard: table, graph or chart."),
        flag("--pin", "pinned", help="Show it on the overview."),
        JSON,
    ],
)
def save(name: str, text: str, description: str | None, json: bool, **details: Any) -> None:
    """Save a query for the team, or replace one."""
    saved = Client().save_query(name, _read(text), description=description or "", **details)
    confirm(saved, f"Saved {saved['name']}.", json)


@query.command("list", params=[JSON])
def list_queries(json: bool) -> None:
    """List the saved queries."""
    show_list(
        Client().queries(),
        {
            "NAME": lambda saved: saved["name"],
            "TEAM": lambda saved: saved["team"],
            "PINNED": lambda saved: "yes" if saved["pinned"] else None,
            "UPDATED": lambda saved: moment(saved["updated_at"]),
            "DESCRIPTION": lambda saved: saved["description"].partition("\n")[0],
        },
        "No saved queries. Save one with: catalog query save NAME QUERY",
        json,
    )


@query.command("show", params=[NAME, JSON])
def show_query(name: str, json: bool) -> None:
    """Show a saved query."""
    show(Client().query(name), _show_saved, json)


@query.command("run", params=[NAME, *BINDINGS, *FORMATS])
def run(name: str, parameters: Body | None, model: str | None, **format: Any) -> None:
    """Run a saved query."""
    _show_rows(Client().run_query(name, parameters, model), **format)


@query.command("pin", params=[NAME, flag("--undo", help="Take it off.")])
def pin(name: str, undo: bool) -> None:
    """Show a saved query's result on the dashboard's overview."""
    Client().update_query(name, pinned=not undo)
    say(f"{name} is {'no longer ' if undo else ''}pinned.")


@query.command("delete", params=[NAME])
def delete(name: str) -> None:
    """Delete a saved query."""
    Client().delete_query(name)
    say(f"Deleted {name}.")


def _read(text: str) -> str:
    if text == "-":
        return decode_text(sys.stdin.buffer.read(), "Standard input")
    return text_or_file(text)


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
