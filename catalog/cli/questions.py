"""The commands that ask about one model's graph."""

from collections.abc import Callable
from itertools import groupby
from typing import TYPE_CHECKING, Any

import click
from click import Argument

from catalog.cli import options
from catalog.cli.options import BY, JSON, MODEL, UNITS, flag, option
from catalog.cli.output import Body, cell, note, say, show, show_fields, show_table, tensor
from catalog.client import Client
from catalog.client.models import Model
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

if TYPE_CHECKING:
    from catalog.graph.answers import By, Cost

_NAME = "A module's path, a call such as relu#1, input:NAME or output:NAME."
LAYER = Argument(["layer"], help=_NAME)
GRAD = flag("--grad", help="Follow gradients, from the outputs back.")
INSIDE = option("--module", "-m", default="", help="Only what is inside this module.")
OUTPUT = [JSON, flag("--cypher", "--show-cypher", "cypher", help="Show the query that answered.")]
_HEADINGS = {"output_bytes": "ACTIVATIONS"}
_COSTS = [">PARAMS", *(f">{_HEADINGS.get(f.name, f.label.upper())}" for f in SUMMED.values())]


def _related(ask: Callable[..., Body], summary: str, nothing: str) -> click.Command:
    @click.command(ask.__name__, help=summary, params=[MODEL, LAYER, *UNITS, BY, GRAD, *OUTPUT])
    def command(
        model: Model, layer: str, grad: bool, json: bool, cypher: bool, **units: Any
    ) -> None:
        client = Client()

        def as_text(body: Body) -> None:
            if body["items"]:
                _show_units(body["items"])
            else:
                empty = f"{nothing} {cell(module_name(layer))}{' by gradients' if grad else ''}."
                if not client.ask(model, "ops", module=layer, limit=1)["items"]:
                    empty += " It ran no op in this trace."
                note(empty)
            is_upstream = ask in (Client.feeders, Client.upstream) and not grad
            _show_ports(body, layer, is_upstream=is_upstream)
            _note_unknowns(body, units["by"], layer)

        show(ask(client, model, layer, grad=grad, **units), as_text, json, cypher)

    return command


feeders = _related(Client.feeders, "List what feeds a layer directly.", "No layer feeds")
consumers = _related(Client.consumers, "List what a layer feeds directly.", "No layer is fed by")
upstream = _related(Client.upstream, "List all that a layer depends on.", "No layer is upstream of")
downstream = _related(
    Client.downstream, "List all that depends on a layer.", "No layer is downstream of"
)


@click.command(
    params=[
        MODEL,
        Argument(["a"], help=f"Where to start. {_NAME}"),
        Argument(["b"], help="Where to end."),
        BY,
        GRAD,
        *OUTPUT,
    ]
)
def path(model: Model, a: str, b: str, by: "By", grad: bool, json: bool, cypher: bool) -> None:
    """List the layers on a shortest route from one to another, ends included."""

    def as_text(body: Body) -> None:
        if body["items"]:
            _show_units(body["items"])
        else:
            note(f"No path leads from {cell(a)} to {cell(b)}.")
        _note_unknowns(body, by, a, b)

    show(Client().path(model, a, b, grad=grad, by=by), as_text, json, cypher)


@click.command(params=[MODEL, *UNITS, BY, GRAD, *OUTPUT])
def edges(model: Model, by: "By", json: bool, cypher: bool, **units: Any) -> None:
    """List every edge between layers, or between larger units."""

    def as_text(body: Body) -> None:
        if body["items"]:
            show_table(["SOURCE", "TARGET"], ((e["source"], e["target"]) for e in body["items"]))
        else:
            note("No edges.")
        _note_unknowns(body, by)

    show(Client().edges(model, by=by, **units), as_text, json, cypher)


@click.command(
    params=[
        MODEL,
        INSIDE,
        option("--depth", "-d", type=int, help="Only this many levels below the module."),
        flag("--settings", help="Add modules' settings."),
        *OUTPUT,
    ]
)
def tree(model: Model, settings: bool, json: bool, cypher: bool, **part: Any) -> None:
    """Show the module tree, with parameters, FLOPs and activation bytes."""
    show(Client().tree(model, **part), lambda body: _show_tree(body, settings), json, cypher)


@click.command(
    params=[
        MODEL,
        INSIDE,
        flag("--reverse", help="Start from the last op."),
        flag("--aten", help="Add the aten ops under each."),
        *OUTPUT,
    ]
)
def ops(model: Model, module: str, reverse: bool, aten: bool, json: bool, cypher: bool) -> None:
    """List the ops in execution order."""
    answer = Client().ops(model, module, reverse=reverse)
    show(answer, lambda body: _show_ops(body, aten), json, cypher)


@click.command(
    params=[MODEL, Argument(["index"], type=int, help="The op's place, from 0."), *OUTPUT]
)
def op(model: Model, index: int, json: bool, cypher: bool) -> None:
    """Show one op with its tensors and aten ops."""
    show(Client().op(model, index), _show_op, json, cypher)


@click.command(params=[MODEL, LAYER, JSON])
def shape(model: Model, layer: str, json: bool) -> None:
    """Show the shape of a tensor, or of a layer's first result, at any batch and length."""

    def as_text(body: Body) -> None:
        say(f"{shape_text(body['symbolic_shape'])}, or {shape_text(body['shape'])} in the example")
        for reason in body["unknown"]:
            note(cell(reason))

    show(Client().shape(model, layer), as_text, json)


@click.command(
    params=[
        MODEL,
        LAYER,
        Argument(["channels"], type=int, nargs=-1, required=True, help="Output channels, from 0."),
        JSON,
    ]
)
def coupled(model: Model, layer: str, channels: tuple[int, ...], json: bool) -> None:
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


@click.command(params=[MODEL, Argument(["layer"], required=False, help="Only its groups."), JSON])
def channel_groups(model: Model, layer: str | None, json: bool) -> None:
    """List each set of layers whose channels go together."""

    def as_text(body: Body) -> None:
        if body["items"]:
            rows = [(g["layer"], g["size"], g["step"], some(g["layers"])) for g in body["items"]]
            show_table(["FIRST MADE BY", ">UNITS", ">WIDTH", "LAYERS"], rows)
        else:
            note("No channels can go. `catalog coupled MODEL LAYER 0` says why for a layer.")

    show(Client().channel_groups(model, layer), as_text, json)


@click.command(
    params=[
        MODEL,
        option(
            "--by", metavar="|".join((*COSTS, *MEASURES)), default="flops", help="What to rank by."
        ),
        options.limit(10),
        *OUTPUT,
    ]
)
def costliest(model: Model, by: "Cost", limit: int, json: bool, cypher: bool) -> None:
    """List the layers with the most FLOPs, parameters or bytes, or by a profile, time."""
    show(Client().costliest(model, by, limit), lambda body: _show_costliest(body, by), json, cypher)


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


def _note_unknowns(body: Body, by: str, *names: str) -> None:
    if by == "call" or any(name.startswith("output:") for name in names):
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
