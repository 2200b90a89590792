"""The command that says where a model can be split."""

from typing import Annotated, Any, cast

import typer

from catalog.cli.answers import Body, show, show_list
from catalog.cli.options import Json, Model, ProfileDevice
from catalog.cli.tables import cell, count, duration, show_table, size
from catalog.cli.terminal import note, say
from catalog.client import Client
from catalog.errors import InvalidInput
from catalog.graph.formatting import shape_text, some

_MEASURED = {"memory": (">MEMORY", size), "seconds": (">TIME", duration)}


def cuts(
    model: Model,
    stages: Annotated[
        int | None, typer.Option(min=1, help="Choose the split points of this many stages.")
    ] = None,
    by: Annotated[
        str | None,
        typer.Option(metavar="params|flops|memory|seconds", help="What the stages balance."),
    ] = None,
    max_tensors: Annotated[
        int | None, typer.Option(min=1, help="List the places that up to this many tensors cross.")
    ] = None,
    device: ProfileDevice = None,
    json: Json = False,
) -> None:
    """List the places between modules that few tensors cross, or split into pipeline stages."""
    client = Client()
    if stages is None:
        if by or device:
            raise InvalidInput("--by and --device go with --stages N.")
        columns = {
            ">OP": lambda cut: cut["op"],
            "AFTER": lambda cut: cut["after"],
            "BEFORE": lambda cut: cut["before"],
            ">BYTES": lambda cut: size(cut["bytes"]),
            "TENSORS": lambda cut: _tensors(cut["tensors"]),
        }
        show_list(client.cuts(model, max_tensors), columns, "There is no such place.", json)
    elif max_tensors:
        raise InvalidInput("Give --stages or --max-tensors, not both.")
    else:
        show(client.stages(model, stages, cast(Any, by or "params"), device=device), _stages, json)


def _stages(body: Body) -> None:
    measured = _MEASURED.get("seconds" if body["by"] == "time" else body["by"])
    rows = [
        [
            *(number, stage["begins"] or "(start)", count(stage["params"]), count(stage["flops"])),
            *([measured[1](stage["cost"])] if measured else []),
            *(size(stage["bytes"]), _tensors(stage["receives"])),
        ]
        for number, stage in enumerate(body["items"])
    ]
    header = [">STAGE", "BEGINS", ">PARAMS", ">FLOPS", *([measured[0]] if measured else [])]
    show_table([*header, ">RECEIVES", "TENSORS"], rows)
    points = ", ".join(f"{name!r}: SplitPoint.BEGINNING" for name in body["split_points"])
    say(f"\nsplit_spec = {{{points}}}")
    for weight in body["shared_weights"]:
        users = some([str(stage) for stage in weight["stages"]], shown=10)
        note(f"Stages {users} each need {cell(weight['name'])}, and must sum its gradients.")
    for line in body["notes"]:
        note(line)


def _tensors(tensors: list[Body]) -> str:
    return ", ".join(f"{t['label'] or t['name']} {shape_text(t['shape'])}" for t in tensors)
