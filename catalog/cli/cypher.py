"""Commands for raw Cypher and saved queries."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from catalog.cli.answers import Body, show, show_list
from catalog.cli.commands import group
from catalog.cli.options import Json, description_text, typed_pairs
from catalog.cli.rows import Format, show_rows
from catalog.cli.tables import moment, show_fields, show_table
from catalog.cli.terminal import say
from catalog.client import Client
from catalog.textfiles import decode_text, read_text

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
