"""The command that tells where a version came from."""

from catalog.cli.answers import Body, show
from catalog.cli.options import Json, Stored
from catalog.cli.tables import show_table
from catalog.cli.terminal import note
from catalog.client import Client


def lineage(model: Stored, json: Json = False) -> None:
    """List what a version was derived from, and what was derived from it."""
    show(Client().lineage(model), _show_lineage, json)


def _show_lineage(body: Body) -> None:
    own, ancestors = _reference(body), body["ancestors"]
    below = [own, *map(_reference, ancestors)]
    rows = [
        _row("ancestor" if place else "parent", each, f"{_reference(each)} {below[place]}")
        for place, each in enumerate(ancestors)
    ][::-1]
    rows += [_row("child", each, f"{own} {_reference(each)}") for each in body["items"]]
    if rows:
        show_table(["RELATION", "VERSION", "STATUS", "TO COMPARE"], rows)
    else:
        note(f"{own} has no parent and no children. `submit` and `publish` take --parent.")


def _row(relation: str, relative: Body, pair: str) -> list[str]:
    status = relative["status"] + (", archived" if relative["archived"] else "")
    command = f"catalog diff {pair}" if relative["status"] == "ready" else ""
    return [relation, _reference(relative), status, command]


def _reference(version: Body) -> str:
    return f"{version['model']}:{version['version']}"
