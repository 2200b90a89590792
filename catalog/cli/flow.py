"""Commands that ask what feeds what."""

from collections.abc import Callable
from typing import Annotated

import typer

from catalog.cli.answers import Body, show, show_list, tensor, warn_of_absent_types
from catalog.cli.options import Depth, Json, Model, ShowCypher, Types, split_commas
from catalog.cli.tables import cell, show_table
from catalog.cli.terminal import note, say
from catalog.client import Client
from catalog.graph.formatting import module_name

Layer = Annotated[
    str, typer.Argument(metavar="LAYER", help="Any module's path, such as layer2.1.bn1.")
]
Grad = Annotated[bool, typer.Option("--grad", help="Follow gradients, from the outputs back.")]


def _command(question: str, help: str, nothing: str) -> Callable[..., None]:
    def command(
        model: Model,
        layer: Layer,
        depth: Depth = None,
        grad: Grad = False,
        json: Json = False,
        cypher: ShowCypher = False,
    ) -> None:
        client = Client()
        body = getattr(client, question)(model, layer, depth, grad=grad)
        empty = nothing.format(cell(module_name(layer))) + (" by gradients." if grad else ".")
        if not (body["items"] or json or client.ops(model, layer)["items"]):
            empty += " It ran no op in this trace."
        show(body, lambda body: _show_modules(body, empty), json, cypher)

    command.__doc__ = help
    return command


feeders = _command("feeders", "List what feeds a layer directly.", "No layer feeds {}")
consumers = _command("consumers", "List what a layer feeds directly.", "No layer is fed by {}")
upstream = _command("upstream", "List all that a layer depends on.", "No layer is upstream of {}")
downstream = _command(
    "downstream", "List all that depends on a layer.", "No layer is downstream of {}"
)


def path(
    model: Model,
    a: Annotated[str, typer.Argument(metavar="A", help="The module to start from.")],
    b: Annotated[str, typer.Argument(metavar="B", help="The module to reach.")],
    grad: Grad = False,
    json: Json = False,
    cypher: ShowCypher = False,
) -> None:
    """List the layers on a shortest route from one to another."""
    body = Client().path(model, a, b, grad=grad)
    empty = f"No path leads from {cell(a)} to {cell(b)}."
    show(body, lambda body: _show_modules(body, empty), json, cypher)


def edges(
    model: Model,
    depth: Depth = None,
    types: Types = None,
    grad: Grad = False,
    json: Json = False,
    cypher: ShowCypher = False,
) -> None:
    """List every edge between layers, or between larger units."""
    client, names = Client(), split_commas(types)
    show_list(
        client.edges(model, depth, names or None, grad=grad),
        {"SOURCE": lambda edge: edge["source"], "TARGET": lambda edge: edge["target"]},
        "No edges.",
        json,
        cypher,
    )
    if names:
        warn_of_absent_types(client.graph(model), names)


def _show_modules(body: Body, empty: str) -> None:
    if body["items"]:
        show_table(
            ["MODULE", "TYPE", "THROUGH"],
            [(module_name(m["path"]), m["type"], m.get("through")) for m in body["items"]],
        )
    else:
        note(empty)
    for item in body.get("inputs", ()):
        say(f"Model input: {tensor(item)}")
