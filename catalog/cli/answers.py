"""Printing a response: as text or JSON, and with its query and blind spots."""

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from catalog.cli.tables import cell, show_json, show_table
from catalog.cli.terminal import note, say
from catalog.graph.formatting import counted, module_name, shape_text

if TYPE_CHECKING:
    from catalog.client import Client

Body = dict[str, Any]


class Asked(NamedTuple):
    """A question as it was put, for the function that prints its answer."""

    client: "Client"
    model: str
    question: str
    options: dict[str, Any]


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


def show_list(
    body: Body,
    columns: Mapping[str, Callable[[Body], object]],
    empty: str,
    json: bool,
    cypher: bool = False,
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

    show(body, as_text, json, cypher)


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
