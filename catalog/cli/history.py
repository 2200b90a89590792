"""The command that tells who changed what."""

from typing import Annotated, Any

import typer

from catalog.cli.answers import Body, show_list
from catalog.cli.options import TIME_HELP, Json, Limit
from catalog.cli.tables import cell, moment
from catalog.client import Client


def history(
    target: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="name, name:3 or name@alias.")
    ] = None,
    since: Annotated[str | None, typer.Option(help=TIME_HELP)] = None,
    until: Annotated[str | None, typer.Option(help="The same; its end counts.")] = None,
    actor: Annotated[str | None, typer.Option(help="Only what this person or token did.")] = None,
    action: Annotated[str | None, typer.Option(help="Such as alias-set.")] = None,
    limit: Limit = None,
    json: Json = False,
) -> None:
    """List who changed what, the newest first."""
    show_list(
        Client().history(target, since=since, until=until, actor=actor, action=action, limit=limit),
        {
            "TIME": lambda event: moment(event["at"]),
            "BY": lambda event: event["actor"],
            "ACTION": lambda event: event["action"],
            "OF": subject,
            "CHANGES": lambda event: [_change(*change) for change in event["changes"].items()],
        },
        "Nothing happened.",
        json,
    )


def subject(event: Body) -> str:
    """What an event is about."""
    if event["alias"]:
        return f"{event['model']}@{event['alias']}"
    if event["version"]:
        return f"{event['model']}:{event['version']}"
    return event["model"] or event.get("person") or ""


def _change(field: str, change: dict[str, Any]) -> str:
    before, after = (cell(change[side]) for side in ("before", "after"))
    return f"{field}: {before} -> {after or 'none'}" if before else f"{field}: {after}"
