"""Prints what a graph holds, and writes it in other formats."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, cast

import typer

from catalog.cli.options import Depth, Model, Types, split_commas
from catalog.cli.output import (
    Asked,
    Body,
    count,
    duration,
    note,
    say,
    show_fields,
    show_table,
    size,
    tensor,
    warn_of_blind_spots,
    write_file,
)
from catalog.client import Client
from catalog.graph.figures import FIGURES, MEASURES, SUMMED, Figure
from catalog.graph.formatting import module_name, shape_text, some

_HEADINGS = {"output_bytes": "ACTIVATIONS"}
_COSTS = [">PARAMS", *(f">{_HEADINGS.get(f.name, f.label.upper())}" for f in SUMMED.values())]


class Units(StrEnum):
    module = "module"
    call = "call"


By = Annotated[Units, typer.Option("--by", help="Make each module a node, or each call.")]


def show_tree(asked: Asked, body: Body) -> None:
    top = body["items"][0]["depth"] if body["items"] else 0
    rows = [
        (
            "  " * (item["depth"] - top) + module_name(item["path"]),
            item["type"],
            item["calls"],
            *_costs(item),
            item["settings"] if asked.options["settings"] else None,
        )
        for item in body["items"]
    ]
    show_table(["MODULE", "TYPE", ">CALLS", *_COSTS, "SETTINGS"], rows)
    _explain_uncounted(body)


def show_ops(asked: Asked, body: Body) -> None:
    rows = [
        (
            op["index"],
            op["name"],
            module_name(op["module"]),
            None if op.get("call_name") == op["module"] else op.get("call_name"),
            [shape_text(dimensions) for dimensions in op["shapes"]],
            count(op["flops"]),
            count(op["backward_flops"]) if op.get("backward_flops") else None,
            op["outputs"],
            op["inputs"],
            op["aten"] if asked.options["aten"] else None,
        )
        for op in body["items"]
    ]
    headings = [
        ">#",
        "OP",
        "MODULE",
        "CALL",
        "SHAPE",
        ">FLOPS",
        ">BACKWARD",
        "MAKES",
        "FROM",
        "ATEN",
    ]
    show_table(headings, rows)


def show_op(_: Asked, body: Body) -> None:
    found = body["op"]
    show_fields(
        {
            "Op": f"{found['index']} {found['name']}",
            "Module": f"{module_name(found['module'])}, call {found['call']}",
            "Call": found.get("call_name"),
            "Source": found["source"],
            "Arguments": found["arguments"],
            "All arguments": found.get("all_arguments"),
            "Inputs": [tensor(item) for item in body["inputs"]],
            "Outputs": [tensor(item) for item in body["outputs"]],
            "Aten": found["aten"],
            **{figure.label: _amount(figure, found) for figure in FIGURES},
            "Fed by ops": body["feeders"],
            "Feeds ops": body["consumers"],
        }
    )


def show_costliest(asked: Asked, body: Body) -> None:
    if (by := asked.options["by"]) in MEASURES:
        title, text = (">SAVED", size) if by == "saved_bytes" else (">TIME", duration)
        ranked = [(module_name(i["path"]), i["type"], text(i[by])) for i in body["items"]]
        show_table(["MODULE", "TYPE", title], ranked)
        return
    rows = [(module_name(item["path"]), item["type"], *_costs(item)) for item in body["items"]]
    show_table(["MODULE", "TYPE", *_COSTS], rows)
    _explain_uncounted(body)
    shown = {item["path"] for item in body["items"]}
    if hidden := [module_name(p) for p in body.get("uncounted_layers", ()) if p not in shown]:
        note(f"The count is partly unknown for {some(hidden)}, which may belong in this list.")


def export(
    model: Model,
    format: Annotated[
        str | None,
        typer.Option(
            "--format",
            "-f",
            help="json, layers, networkx, graphml, dot, mermaid, model-explorer, text, svg or "
            "html. By default it goes by the output's name, or is json.",
        ),
    ] = None,
    depth: Depth = None,
    types: Types = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write this file, and print nothing.")
    ] = None,
    by: By = Units.module,
) -> None:
    """Write a graph in another tool's format."""
    from catalog.graph.analysis.items import blind_spot_items
    from catalog.graph.render.exports import format_of

    graph, names = Client().graph(model), split_commas(types) or None
    format = format.lower() if format else format_of(output.name if output else "")
    text = graph.export(cast(Any, format), depth, names, by=cast(Any, by.value))
    for warning in graph.structure.absent_types(names):
        note(warning)
    if output:
        write_file(output, text)
    elif sys.stdout.isatty() or format == "text":
        say(text.rstrip("\n"))
    else:
        sys.stdout.buffer.write(text.encode())
    warn_of_blind_spots(blind_spot_items(graph.document))


def draw(model: Model, depth: Depth = None, types: Types = None, by: By = Units.module) -> None:
    """Draw a graph in the terminal."""
    export(model, "text", depth, types, by=by)


def _costs(item: Body) -> list[str]:
    return [count(item["params"]), *(_amount(figure, item) for figure in SUMMED.values())]


def _amount(figure: Figure, item: Body) -> str:
    text = (size if figure.unit == "bytes" else count)(item.get(figure.name))
    return f"{text}+" if figure.unknown and item.get(figure.unknown) else text


def _explain_uncounted(body: Body) -> None:
    if any(item["uncounted_ops"] for item in body["items"]):
        note("A + marks FLOPs that leave out ops whose count is unknown.")
