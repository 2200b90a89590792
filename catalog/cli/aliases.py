"""Commands for aliases."""

from typing import Annotated

import typer

from catalog.cli.answers import Body, show, show_list
from catalog.cli.commands import group
from catalog.cli.options import TIME_HELP, Json, Stored
from catalog.cli.tables import cell, moment
from catalog.cli.terminal import say
from catalog.client import Client
from catalog.errors import InvalidInput
from catalog.names import parse_reference

alias = group("Set, list, look up and remove aliases such as ranker@production.")
Aliased = Annotated[str, typer.Argument(metavar="NAME@ALIAS")]


@alias.command("set")
def set_alias(
    model: Stored, name: Annotated[str, typer.Argument(metavar="ALIAS")], json: Json = False
) -> None:
    """Point an alias at a version: catalog alias set ranker:3 production"""
    show(Client().set_alias(model, name), _show_alias, json)


@alias.command("get")
def get_alias(
    aliased: Aliased,
    at: Annotated[str | None, typer.Option(help=f"{TIME_HELP} Its end counts.")] = None,
    json: Json = False,
) -> None:
    """Say where an alias points, now or at a date."""
    show(Client().alias(*_split_alias(aliased), at), _show_alias, json)


@alias.command("list")
def list_aliases(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="One model. By default, all.")
    ] = None,
    json: Json = False,
) -> None:
    """List aliases, and where they point."""
    show_list(
        Client().aliases(name),
        {
            "ALIAS": lambda item: f"{item['model']}@{item['alias']}",
            ">VERSION": lambda item: item["version"],
            "SINCE": lambda item: moment(item["since"]),
            "SET BY": lambda item: item["set_by"],
        },
        "No aliases. Set one with `catalog alias set MODEL ALIAS`.",
        json,
    )


@alias.command("remove")
def remove_alias(aliased: Aliased) -> None:
    """Remove an alias. Its version stays."""
    Client().remove_alias(*_split_alias(aliased))
    say(f"Removed {aliased}.")


def _split_alias(text: str) -> tuple[str, str]:
    if "@" not in text:
        raise InvalidInput(f"{text!r} names no alias. Write it like ranker@production.")
    return parse_reference(text)


def _show_alias(found: Body) -> None:
    model, until = found["model"], found["until"]
    period = f"from {moment(found['since'])} to {moment(until)}" if until else ""
    say(
        f"{model}@{found['alias']} {'was' if until else 'is'} {model}:{found['version']} "
        f"{period or 'since ' + moment(found['since'])}, set by {cell(found['set_by'])}."
    )
