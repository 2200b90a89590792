"""`catalog import`."""

from typing import Annotated

import typer

from catalog.cli.options import Device, Json, Queue, Team, Trust, group
from catalog.cli.output import EXIT_ERROR, Body, note, say, show_json, show_table
from catalog.client import Client
from catalog.errors import InvalidInput
from catalog.graph.formatting import counted

imports = group("Bring in every model of another registry.")


@imports.callback()
def _keep_subcommands() -> None:
    """Without a callback, Typer takes a group's only command for the group itself."""


@imports.command("mlflow")
def mlflow(
    uri: Annotated[
        str | None,
        typer.Argument(metavar="[URI]", help="The server. By default, MLFLOW_TRACKING_URI."),
    ] = None,
    rename: Annotated[
        list[str] | None,
        typer.Option("--rename", metavar="THEIRS=OURS", help="The name that a model gets here."),
    ] = None,
    trust: Trust = False,
    team: Team = None,
    device: Device = None,
    queue: Queue = None,
    timeout: Annotated[
        float | None, typer.Option(min=0, help="Stop waiting for a job after this many seconds.")
    ] = None,
    json: Json = False,
) -> None:
    """Submit an MLflow registry's PyTorch models. A later run adds what is new."""
    body = Client().import_mlflow(
        uri,
        rename=dict(map(_renaming, rename or ())),
        trust=trust,
        team=team or None,
        device=device,
        queue=queue,
        timeout=timeout,
        progress=note,
    )
    if json:
        show_json(body)
    else:
        _show(body)
    if body["failed"]:
        raise typer.Exit(EXIT_ERROR)


def _renaming(text: str) -> tuple[str, str]:
    theirs, _, ours = text.rpartition("=")
    if not (theirs and ours):
        raise InvalidInput(f"Write --rename as THEIRS=OURS, as in 'Fraud Net=fraud', not {text!r}.")
    return theirs, ours


def _show(body: Body) -> None:
    news = [item for item in body["items"] if item["status"] != "unchanged"]
    if news:
        rows = [
            (
                _origin(item),
                item["version"] and f"{item['model']}:{item['version']}",
                item["status"],
            )
            for item in news
        ]
        show_table(["MLFLOW", "VERSION", "STATUS"], rows)
    for alias in body["aliases"]:
        name = f"{alias['model']}@{alias['alias']}"
        if alias["error"]:
            note(f"\n{name}: {alias['error']}")
        else:
            say(f"{name} now points at version {alias['version']}.")
    for item in news:
        if item["error"]:
            note(f"\n{_origin(item)}: {item['error']}")
    models = counted(len({item["mlflow_name"] for item in body["items"]}), "model")
    say(
        f"\n{models}: {counted(body['added'], 'version')} added, {body['unchanged']} here already, "
        f"{body['skipped']} skipped, {body['failed']} failed."
    )


def _origin(item: Body) -> str:
    return "/".join(map(str, filter(None, (item["mlflow_name"], item["mlflow_version"]))))
