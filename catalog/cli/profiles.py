"""Commands about what a model costs: its profiles, what fits, and where it can be split."""

from typing import Annotated, Any, cast

import typer

from catalog.cli.options import Autocast, Json, Model, ProfileDevice, Queue, Stored
from catalog.cli.output import (
    EXIT_FOUND,
    Body,
    cell,
    count,
    duration,
    note,
    say,
    show,
    show_json,
    show_list,
    show_table,
    size,
)
from catalog.client import Client
from catalog.errors import InvalidInput
from catalog.graph.formatting import module_name, shape_text, some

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


_MODULES_SHOWN = 5


def profile(
    model: Stored,
    device: Annotated[
        str | None,
        typer.Option(help="auto (the default), cpu, cuda, cuda:N, or meta for memory alone."),
    ] = None,
    queue: Queue = None,
    autocast: Autocast = None,
    no_wait: Annotated[bool, typer.Option("--no-wait", help="Return once it is accepted.")] = False,
    timeout: Annotated[
        float | None, typer.Option(min=0, help="Stop waiting after this many seconds.")
    ] = None,
    json: Json = False,
) -> None:
    """Have a worker measure a submitted version's memory and time."""
    client = Client()
    body = client.profile(
        model,
        device=device,
        queue=queue,
        autocast=autocast,
        wait=not no_wait,
        timeout=timeout,
        progress=note,
    )
    version = f"{body['model']}:{body['version']}"
    if json:
        show_json(body)
    elif no_wait:
        say(f"{version} will be profiled. Follow it with: catalog jobs wait {body['job']}")
    else:
        show_profiles(client.profiles(version))


def profiles(
    model: Stored,
    delete: Annotated[
        str | None, typer.Option(metavar="DEVICE", help="Delete this device's profile first.")
    ] = None,
    json: Json = False,
) -> None:
    """List a version's profiles, one for each kind of device."""
    client = Client()
    if delete:
        client.delete_profile(model, delete)
    show_profiles(client.profiles(model), json)


def memory(
    model: Model,
    batch: Annotated[int | None, typer.Option(help="By default, the example's.")] = None,
    length: Annotated[int | None, typer.Option(help="The sequence length.")] = None,
    train: Annotated[bool, typer.Option("--train", help="A training step, not inference.")] = False,
    optimizer: Annotated[
        str | None,
        typer.Option(metavar="adamw|sgd|none", help="adamw by default. Implies --train."),
    ] = None,
    fits: Annotated[
        str | None,
        typer.Option(
            metavar="24GiB", help="Give the largest batch within this. Exit with 1 if it is over."
        ),
    ] = None,
    device: ProfileDevice = None,
    json: Json = False,
) -> None:
    """Show the peak memory of inference or a training step, at any size."""
    chosen = (optimizer or "adamw").lower()
    if chosen not in ("adamw", "sgd", "none"):
        raise InvalidInput(f"--optimizer takes adamw, sgd or none, not {optimizer!r}.")
    body = Client().memory(
        model,
        batch,
        length,
        train=train or optimizer is not None,
        optimizer=cast(Any, None if chosen == "none" else chosen),
        fits=fits,
        device=device,
    )
    show(body, _show_memory, json)
    if body["fit"] and not body["fit"]["fits"]:
        raise typer.Exit(EXIT_FOUND)


def show_profiles(body: Body, json: bool = False) -> None:
    columns = {
        "DEVICE": lambda item: " ".join(filter(None, (item["device"], item["autocast"]))),
        ">BATCH": lambda item: item["batch"],
        ">LENGTH": lambda item: item["length"],
        ">INFERENCE": lambda item: size(item["inference_bytes"]),
        ">TRAINING": lambda item: size(item["training_bytes"]),
        ">FORWARD": lambda item: duration(item["forward_seconds"]),
        ">BACKWARD": lambda item: duration(item["backward_seconds"]),
    }
    show_list(body, columns, "This version has no profile. `catalog profile` adds one.", json)


def _show_memory(body: Body) -> None:
    step = "A training step" if body["train"] else "Inference"
    step += f" with {body['optimizer']}" if body["optimizer"] else ""
    sizes = ", ".join(f"{name} {body[name]:,}" for name in ("batch", "length") if body[name])
    step += sizes and f" at {sizes}"
    say(f"{step} takes {size(body['peak_bytes'])} ({cell(body['device'])}).")
    if fit := body["fit"]:
        verdict = f"It {'fits' if fit['fits'] else 'does not fit'} in {size(fit['bytes'])}."
        largest = {None: "", 0: " No batch does."}.get(fit["max_batch"])
        say(
            verdict
            + (f" The largest batch is {fit['max_batch']:,}." if largest is None else largest)
        )
    say(f"\nThe peak is {_place(body['peak'])}:")
    parts = body["peak"]["parts"]
    rows = [(name.replace("_", " "), size(parts[name])) for name in parts if parts[name]]
    show_table(["PART", ">BYTES"], rows)
    layers = sorted((m for m in body["modules"] if m["is_layer"]), key=lambda m: -m["saved_bytes"])
    if layers:
        say()
        rows = [(module_name(m["path"]), size(m["saved_bytes"])) for m in layers[:_MODULES_SHOWN]]
        show_table(["LAYER THAT SAVES MOST", ">BYTES"], rows)
    say(f"\n{cell(body['holds'])}")
    if body["measured_bytes"] is not None:
        without = ", with no optimizer," if body["optimizer"] else ""
        say(f"A real run of this size{without} took {size(body['measured_bytes'])}.")
    for line in body["notes"]:
        note(cell(line))


def _place(peak: Body) -> str:
    if peak["phase"] == "optimizer":
        return "in the optimizer's update"
    op = "" if peak["op"] is None else f", op {peak['op']}"
    where = cell(f"{peak['kernel'] or 'the start'} of {module_name(peak['module'])}")
    return f"in the {peak['phase']} pass, at {where}{op}"
