"""Commands that show what a graph holds."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, cast

import typer

from catalog.cli.answers import Body, show, tensor, warn_of_absent_types, warn_of_blind_spots
from catalog.cli.options import Depth, Json, Model, ShowCypher, Types, split_commas
from catalog.cli.output import write_file
from catalog.cli.tables import count, show_fields, show_table, size
from catalog.cli.terminal import note, say
from catalog.client import Client
from catalog.graph.formatting import module_name, shape_text

Module = Annotated[str, typer.Option("--module", "-m", help="Only what is inside this module.")]
_COSTS = [">PARAMS", ">FLOPS", ">ACTIVATIONS"]


class Cost(StrEnum):
    params = "params"
    flops = "flops"
    output_bytes = "output_bytes"


def tree(
    model: Model,
    module: Module = "",
    depth: Annotated[
        int | None, typer.Option("--depth", "-d", min=0, help="Only this many levels.")
    ] = None,
    settings: Annotated[bool, typer.Option("--settings", help="Add modules' settings.")] = False,
    json: Json = False,
    cypher: ShowCypher = False,
) -> None:
    """Show the module tree, with parameters, FLOPs and activation bytes."""

    def as_text(body: Body) -> None:
        top = body["items"][0]["depth"] if body["items"] else 0
        rows = [
            (
                "  " * (item["depth"] - top) + module_name(item["path"]),
                item["type"],
                item["calls"],
                *_costs(item),
                item["settings"] if settings else None,
            )
            for item in body["items"]
        ]
        show_table(["MODULE", "TYPE", ">CALLS", *_COSTS, "SETTINGS"], rows)
        _explain_uncounted(body)

    show(Client().tree(model, module, depth), as_text, json, cypher)


def ops(
    model: Model,
    module: Module = "",
    reverse: Annotated[bool, typer.Option("--reverse", help="Start from the last op.")] = False,
    aten: Annotated[bool, typer.Option("--aten", help="Add the aten ops under each.")] = False,
    json: Json = False,
    cypher: ShowCypher = False,
) -> None:
    """List the ops in execution order."""

    def as_text(body: Body) -> None:
        rows = [
            (
                op["index"],
                op["name"],
                module_name(op["module"]),
                [shape_text(dimensions) for dimensions in op["shapes"]],
                count(op["flops"]),
                op["outputs"],
                op["inputs"],
                op["aten"] if aten else None,
            )
            for op in body["items"]
        ]
        show_table([">#", "OP", "MODULE", "SHAPE", ">FLOPS", "MAKES", "FROM", "ATEN"], rows)

    show(Client().ops(model, module, reverse=reverse), as_text, json, cypher)


def op(
    model: Model,
    index: Annotated[int, typer.Argument(metavar="INDEX", help="Its # in `catalog ops`.")],
    json: Json = False,
    cypher: ShowCypher = False,
) -> None:
    """Show one op with its tensors and aten ops."""

    def as_text(body: Body) -> None:
        found = body["op"]
        show_fields(
            {
                "Op": f"{found['index']} {found['name']}",
                "Module": f"{module_name(found['module'])}, call {found['call']}",
                "Source": found["source"],
                "Arguments": found["arguments"],
                "Inputs": [tensor(item) for item in body["inputs"]],
                "Outputs": [tensor(item) for item in body["outputs"]],
                "Aten": found["aten"],
                "FLOPs": count(found["flops"]),
                "Output bytes": size(found["output_bytes"]),
                "Fed by ops": body["feeders"],
                "Feeds ops": body["consumers"],
            }
        )

    show(Client().op(model, index), as_text, json, cypher)


def costliest(
    model: Model,
    by: Annotated[Cost, typer.Option(help="What to rank by.")] = Cost.flops,
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, help="How many layers.")] = 10,
    json: Json = False,
    cypher: ShowCypher = False,
) -> None:
    """List the layers with the most FLOPs, parameters or activation bytes."""

    def as_text(body: Body) -> None:
        rows = [(module_name(item["path"]), item["type"], *_costs(item)) for item in body["items"]]
        show_table(["MODULE", "TYPE", *_COSTS], rows)
        _explain_uncounted(body)

    show(Client().costliest(model, by.value, limit), as_text, json, cypher)


def export(
    model: Model,
    format: Annotated[
        str | None,
        typer.Option(
            "--format",
            "-f",
            help="json, layers, networkx, graphml, dot, mermaid, model-explorer, text or svg. "
            "By default it goes by the output's name, or is json.",
        ),
    ] = None,
    depth: Depth = None,
    types: Types = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write this file, and print nothing.")
    ] = None,
) -> None:
    """Write a graph in another tool's format."""
    from catalog.graph.analysis.items import blind_spot_items
    from catalog.graph.render.exports import format_of

    graph = Client().graph(model)
    format = format.lower() if format else format_of(output.name if output else "")
    text = graph.export(cast(Any, format), depth, split_commas(types) or None)
    warn_of_absent_types(graph, split_commas(types))
    if output:
        write_file(output, text)
    elif sys.stdout.isatty() or format == "text":
        say(text.rstrip("\n"))
    else:
        sys.stdout.buffer.write(text.encode())
    warn_of_blind_spots(blind_spot_items(graph.document))


def draw(model: Model, depth: Depth = None, types: Types = None) -> None:
    """Draw a graph in the terminal."""
    export(model, "text", depth, types)


def _costs(item: Body) -> tuple[str, str, str]:
    flops = count(item["flops"]) + "+" * bool(item["uncounted_ops"])
    return count(item["params"]), flops, size(item["output_bytes"])


def _explain_uncounted(body: Body) -> None:
    if any(item["uncounted_ops"] for item in body["items"]):
        note("A + marks FLOPs that leave out kernels which cannot be seen into.")
