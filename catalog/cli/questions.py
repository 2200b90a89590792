"""The commands that ask about one model's graph, and export it."""

import sys
from collections.abc import Callable
from enum import StrEnum
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any, cast

import typer

from catalog.cli.options import Depth, Json, Model, ShowCypher, Types, split_commas
from catalog.cli.output import (
    Body,
    cell,
    note,
    say,
    show,
    show_fields,
    show_table,
    tensor,
    warn_of_blind_spots,
    write_file,
)
from catalog.client import Client
from catalog.client.models import is_saved
from catalog.graph.figures import COSTS, FIGURES, MEASURES, SUMMED, Figure
from catalog.graph.formatting import (
    bytes_text,
    count_text,
    duration_text,
    module_name,
    shape_text,
    some,
    symbolic_text,
)


class Units(StrEnum):
    module = "module"
    call = "call"


_NAME = "A module's path, a call such as relu#1, input:NAME or output:NAME."
Layer = Annotated[str, typer.Argument(metavar="LAYER", help=_NAME)]
By = Annotated[Units, typer.Option("--by", help="Make each module a unit, or each call.")]
Grad = Annotated[bool, typer.Option("--grad", help="Follow gradients, from the outputs back.")]
Inside = Annotated[
    str,
    typer.Option(
        "--module", "-m", help="Only what is inside this module. The root's path is empty."
    ),
]
_HEADINGS = {"output_bytes": "ACTIVATIONS"}
_COSTS = [">PARAMS", *(f">{_HEADINGS.get(f.name, f.label.upper())}" for f in SUMMED.values())]


def _related(ask: Callable[..., Body], summary: str, nothing: str) -> Callable[..., None]:
    def command(
        model: Model,
        layer: Layer,
        depth: Depth = None,
        types: Types = None,
        by: By = Units.module,
        grad: Grad = False,
        json: Json = False,
        cypher: ShowCypher = False,
    ) -> None:
        client, names = Client(), split_commas(types) or None

        def as_text(body: Body) -> None:
            if body["items"]:
                _show_units(body["items"])
            else:
                empty = f"{nothing} {cell(module_name(layer))}{' by gradients' if grad else ''}."
                if not client.ask(model, "ops", module=layer, limit=1)["items"]:
                    empty += " It ran no op in this trace."
                note(empty)
            _show_ports(
                body, layer, is_upstream=ask in (Client.feeders, Client.upstream) and not grad
            )
            _note_unknowns(body, by, layer)

        answer = ask(client, model, layer, depth, grad=grad, types=names, by=by.value)
        show(answer, as_text, json, cypher)

    command.__doc__ = summary
    return command


feeders = _related(Client.feeders, "List what feeds a layer directly.", "No layer feeds")
consumers = _related(Client.consumers, "List what a layer feeds directly.", "No layer is fed by")
upstream = _related(Client.upstream, "List all that a layer depends on.", "No layer is upstream of")
downstream = _related(
    Client.downstream, "List all that depends on a layer.", "No layer is downstream of"
)


def path(
    model: Model,
    a: Annotated[str, typer.Argument(metavar="A", help=f"Where to start. {_NAME}")],
    b: Annotated[str, typer.Argument(metavar="B", help="Where to end.")],
    by: By = Units.module,
    grad: Grad = False,
    json: Json = False,
    cypher: ShowCypher = False,
) -> None:
    """List the layers on a shortest route from one to another, ends included."""

    def as_text(body: Body) -> None:
        if body["items"]:
            _show_units(body["items"])
        else:
            note(f"No path leads from {cell(a)} to {cell(b)}.")
        _note_unknowns(body, by, a, b)

    show(Client().path(model, a, b, grad=grad, by=by.value), as_text, json, cypher)


def edges(
    model: Model,
    depth: Depth = None,
    types: Types = None,
    by: By = Units.module,
    grad: Grad = False,
    json: Json = False,
    cypher: ShowCypher = False,
) -> None:
    """List every edge between layers, or between larger units."""

    def as_text(body: Body) -> None:
        if body["items"]:
            show_table(["SOURCE", "TARGET"], ((e["source"], e["target"]) for e in body["items"]))
        else:
            note("No edges.")
        _note_unknowns(body, by)

    names = split_commas(types) or None
    show(Client().edges(model, depth, names, grad=grad, by=by.value), as_text, json, cypher)


def tree(
    model: Model,
    module: Inside = "",
    depth: Annotated[
        int | None, typer.Option("--depth", "-d", help="Only this many levels below the module.")
    ] = None,
    settings: Annotated[bool, typer.Option("--settings", help="Add modules' settings.")] = False,
    json: Json = False,
    cypher: ShowCypher = False,
) -> None:
    """Show the module tree, with parameters, FLOPs and activation bytes."""
    show(Client().tree(model, module, depth), lambda body: _show_tree(body, settings), json, cypher)


def ops(
    model: Model,
    module: Inside = "",
    reverse: Annotated[bool, typer.Option("--reverse", help="Start from the last op.")] = False,
    aten: Annotated[bool, typer.Option("--aten", help="Add the aten ops under each.")] = False,
    json: Json = False,
    cypher: ShowCypher = False,
) -> None:
    """List the ops in execution order."""
    answer = Client().ops(model, module, reverse=reverse)
    show(answer, lambda body: _show_ops(body, aten), json, cypher)


def op(
    model: Model,
    index: Annotated[int, typer.Argument(metavar="INDEX", help="Its place among the ops, from 0.")],
    json: Json = False,
    cypher: ShowCypher = False,
) -> None:
    """Show one op with its tensors and aten ops."""
    show(Client().op(model, index), _show_op, json, cypher)


def shape(model: Model, layer: Layer, json: Json = False) -> None:
    """Show the shape of a tensor, or of a layer's first result, at any batch and length."""

    def as_text(body: Body) -> None:
        say(f"{shape_text(body['symbolic_shape'])}, or {shape_text(body['shape'])} in the example")
        for reason in body["unknown"]:
            note(cell(reason))

    show(Client().shape(model, layer), as_text, json)


def coupled(
    model: Model,
    layer: Layer,
    channels: Annotated[
        list[int], typer.Argument(metavar="CHANNEL...", help="Output channels, from 0.")
    ],
    json: Json = False,
) -> None:
    """List the slices of weights that must be pruned with some of a layer's channels."""

    def as_text(body: Body) -> None:
        if body["fixed"]:
            say(f"These channels are fixed. {cell(body['fixed'])}")
        else:
            rows = [(item["tensor"], item["dim"], _runs(item["indices"])) for item in body["items"]]
            show_table(["TENSOR", ">DIM", "INDICES"], rows)

    show(Client().coupled(model, layer, channels), as_text, json)


def _runs(indices: list[int]) -> str:
    """Write [0, 1, 2, 7] as "0-2, 7"."""
    runs = [[n for _, n in run] for _, run in groupby(enumerate(indices), lambda p: p[1] - p[0])]
    return some([f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs], 8)


def channel_groups(
    model: Model,
    layer: Annotated[
        str | None, typer.Argument(metavar="[LAYER]", help="Only this layer's groups.")
    ] = None,
    json: Json = False,
) -> None:
    """List each set of layers whose channels go together."""

    def as_text(body: Body) -> None:
        if body["items"]:
            rows = [(g["layer"], g["size"], g["step"], some(g["layers"])) for g in body["items"]]
            show_table(["FIRST MADE BY", ">UNITS", ">WIDTH", "LAYERS"], rows)
        else:
            note("No channels can go. `catalog coupled MODEL LAYER 0` says why for a layer.")

    show(Client().channel_groups(model, layer), as_text, json)


def costliest(
    model: Model,
    by: Annotated[
        str, typer.Option(metavar="|".join((*COSTS, *MEASURES)), help="What to rank by.")
    ] = "flops",
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, help="Show only this many.")] = 10,
    json: Json = False,
    cypher: ShowCypher = False,
) -> None:
    """List the layers with the most FLOPs, parameters or bytes, or by a profile, time."""
    show(Client().costliest(model, by, limit), lambda body: _show_costliest(body, by), json, cypher)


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
    title = None if is_saved(model) else model
    text = graph.export(cast(Any, format), depth, names, by=cast(Any, by.value), title=title)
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


def _show_units(items: list[Body]) -> None:
    rows = [(module_name(m["path"]), m["type"], m.get("through"), _calls(m)) for m in items]
    show_table(["MODULE", "TYPE", "THROUGH", "CALLS"], rows)


def _calls(item: Body) -> str:
    """Name the calls that count, where they say more than the path."""
    names = item.get("call_names", [])
    return "" if names == [item["path"]] else some(names, 4)


def _show_ports(body: Body, layer: str, *, is_upstream: bool) -> None:
    for item in body["inputs"]:
        say(f"Model input: {tensor(item)}")
    if outputs := [cell(item["name"]) for item in body.get("outputs", ())]:
        say(f"Model output: {some(outputs, 8)}")
    for item in body.get("steering_inputs") or ():
        if is_upstream or layer == f"input:{item['label'] or item['name']}":
            note(f"The input {tensor(item)} only steered Python: its values reach no output.")


def _note_unknowns(body: Body, by: Units, *names: str) -> None:
    if by == Units.call or any(name.startswith("output:") for name in names):
        for text in body.get("unknown", ()):
            note(text)


def _show_tree(body: Body, settings: bool) -> None:
    top = body["items"][0]["depth"] if body["items"] else 0
    rows = [
        (
            "  " * (item["depth"] - top) + module_name(item["path"]),
            item["type"],
            item["calls"],
            symbolic_text(item["symbolic_shape"], item["shape"]),
            *_costs(item),
            item["settings"] if settings else None,
        )
        for item in body["items"]
    ]
    show_table(["MODULE", "TYPE", ">CALLS", "SHAPE", *_COSTS, "SETTINGS"], rows)
    _explain_uncounted(body)


def _show_ops(body: Body, aten: bool) -> None:
    rows = [
        (
            op["index"],
            op["name"],
            module_name(op["module"]),
            None if op.get("call_name") == op["module"] else op.get("call_name"),
            [shape_text(dimensions) for dimensions in op["symbolic_shapes"]],
            [shape_text(dimensions) for dimensions in op["shapes"]],
            count_text(op["flops"]),
            count_text(op["backward_flops"]) if op.get("backward_flops") else None,
            op["outputs"],
            op["inputs"],
            op["aten"] if aten else None,
        )
        for op in body["items"]
    ]
    headings = [
        ">#",
        "OP",
        "MODULE",
        "CALL",
        "SHAPE",
        "EXAMPLE",
        ">FLOPS",
        ">BACKWARD",
        "MAKES",
        "FROM",
        "ATEN",
    ]
    show_table(headings, rows)


def _show_op(body: Body) -> None:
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
            "Shapes": [shape_text(dimensions) for dimensions in found["symbolic_shapes"]],
            "Aten": found["aten"],
            **{figure.label: _amount(figure, found) for figure in FIGURES},
            "Fed by ops": body["feeders"],
            "Feeds ops": body["consumers"],
        }
    )


def _show_costliest(body: Body, by: str) -> None:
    if by in MEASURES:
        title, text = (">SAVED", bytes_text) if by == "saved_bytes" else (">TIME", duration_text)
        ranked = [(module_name(i["path"]), i["type"], text(i[by])) for i in body["items"]]
        show_table(["MODULE", "TYPE", title], ranked)
        return
    rows = [(module_name(item["path"]), item["type"], *_costs(item)) for item in body["items"]]
    show_table(["MODULE", "TYPE", *_COSTS], rows)
    _explain_uncounted(body)
    shown = {item["path"] for item in body["items"]}
    if hidden := [module_name(p) for p in body.get("uncounted_layers", ()) if p not in shown]:
        note(f"The count is partly unknown for {some(hidden)}, which may belong in this list.")


def _costs(item: Body) -> list[str]:
    return [count_text(item["params"]), *(_amount(figure, item) for figure in SUMMED.values())]


def _amount(figure: Figure, item: Body) -> str:
    text = (bytes_text if figure.unit == "bytes" else count_text)(item.get(figure.name))
    return f"{text}+" if figure.unknown and item.get(figure.unknown) else text


def _explain_uncounted(body: Body) -> None:
    if any(item["uncounted_ops"] for item in body["items"]):
        note("A + marks FLOPs that leave out ops whose count is unknown.")
