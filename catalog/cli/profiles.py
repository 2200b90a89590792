"""Commands about what a model costs: its profiles, what fits, and where it can be split."""

from typing import Any, get_args

import click
from click import Argument
from click.exceptions import Exit

from catalog.cli import options
from catalog.cli.options import JSON, MODEL, POSITIVE, STORED, first_given, flag, option
from catalog.cli.output import (
    EXIT_FOUND,
    Body,
    cell,
    note,
    prints_to_stderr,
    reference,
    say,
    show,
    show_json,
    show_list,
    show_table,
)
from catalog.client import Client
from catalog.client.models import Model
from catalog.client.submissions import trace_request
from catalog.errors import InvalidInput
from catalog.graph.formatting import (
    bytes_text,
    count_text,
    duration_text,
    module_name,
    shape_text,
    some,
)
from catalog.graph.profiles.document import Optimizer
from catalog.sources.spec import is_source

_MEASURED = {"memory": (">MEMORY", bytes_text), "seconds": (">TIME", duration_text)}
_MODULES_SHOWN = 5
_BASES = {
    "measured": "this size ran",
    "interpolated": "interpolated between sizes that ran the same ops",
    "extrapolated": "past the last batch that ran, as every tensor is linear in the batch",
    "upper_bound": "an upper bound",
}

SIZES = [
    option("--batch", type=int, help="By default, the example's."),
    option("--length", type=int, help="The sequence length."),
]


@click.command(
    params=[
        MODEL,
        option("--stages", type=POSITIVE, help="Choose the split points of this many stages."),
        option("--by", metavar="params|flops|memory|seconds", help="What the stages balance."),
        option("--max-tensors", type=POSITIVE, help="List places that up to this many cross."),
        *SIZES,
        option("--device", help="Which profile: cpu, cuda, meta, or part of a GPU's name."),
        JSON,
    ]
)
def cuts(
    model: Model, stages: int | None, by: Any, max_tensors: int | None, json: bool, **at: Any
) -> None:
    """List the places between modules that few tensors cross, or split into pipeline stages."""
    client = Client()
    if stages is None:
        if by or any(at.values()):
            raise InvalidInput("--by, --batch, --length and --device go with --stages N.")
        columns = {
            ">OP": lambda cut: cut["op"],
            "AFTER": lambda cut: cut["after"],
            "BEFORE": lambda cut: cut["before"],
            ">BYTES": lambda cut: bytes_text(cut["bytes"]),
            "TENSORS": lambda cut: _tensors(cut["tensors"]),
        }
        show_list(client.cuts(model, max_tensors), columns, "There is no such place.", json)
    elif max_tensors:
        raise InvalidInput("Give --stages or --max-tensors, not both.")
    else:
        show(client.stages(model, stages, by or "params", **at), _stages, json)


def _stages(body: Body) -> None:
    title, text = _MEASURED.get("seconds" if body["by"] == "time" else body["by"], ("", None))
    rows = [
        (
            number,
            stage["begins"] or "(start)",
            count_text(stage["params"]),
            count_text(stage["flops"]),
            text(stage["cost"]) if text else None,
            bytes_text(stage["bytes"]),
            _tensors(stage["receives"]),
        )
        for number, stage in enumerate(body["items"])
    ]
    show_table([">STAGE", "BEGINS", ">PARAMS", ">FLOPS", title, ">RECEIVES", "TENSORS"], rows)
    if sizes := _sizes(body):
        say(f"\nCosts are at {sizes}. The tensors that cross are shown at the example's size.")
    points = ", ".join(f"{name!r}: SplitPoint.BEGINNING" for name in body["split_points"])
    say(f"\nsplit_spec = {{{points}}}")
    for weight in body["shared_weights"]:
        users = some([str(stage) for stage in weight["stages"]], shown=10)
        note(f"Stages {users} each need {cell(weight['name'])}, and must sum its gradients.")
    for line in body["notes"]:
        note(line)


def _tensors(tensors: list[Body]) -> str:
    return ", ".join(f"{t['label'] or t['name']} {shape_text(t['shape'])}" for t in tensors)


@click.command(params=[STORED, *options.JOB, options.NO_WAIT, options.AUTOCAST, JSON])
def profile(model: str, no_wait: bool, json: bool, **job: Any) -> None:
    """Have a worker measure a submitted version's memory and time."""
    client = Client()
    body = client.profile(model, wait=not no_wait, progress=note, **job)
    version = reference(body)
    if json:
        show_json(body)
    elif no_wait:
        say(f"{version} will be profiled. Follow it with: catalog jobs wait {body['job']}")
    else:
        _show_profiles(client.profiles(version))


@click.command(
    params=[
        STORED,
        option("--delete", metavar="DEVICE", help="Delete this device's profile first."),
        JSON,
    ]
)
def profiles(model: str, delete: str | None, json: bool) -> None:
    """List a version's profiles, one for each kind of device."""
    client = Client()
    if delete:
        client.delete_profile(model, delete)
    _show_profiles(client.profiles(model), json)


@click.command(
    params=[
        Argument(["model"], help="A source to run now, or a model with a profile."),
        *SIZES,
        flag("--train", help="A training step, not inference."),
        option(
            "--optimizer",
            help="adamw (default), adamw_fused, adamw_8bit, sgd or none. Implies --train.",
        ),
        option("--gpus", type=int, help="Give the peak on each of this many, under fully_shard."),
        option(
            "--fits",
            metavar="24GiB",
            help="Give the largest batch within this. Exit with 1 if it is over.",
        ),
        option(
            "--device", help="Which profile. A source runs without weights, unless this is cpu."
        ),
        *options.CALLING,
        *options.HF,
        options.CHECKPOINTING,
        options.AUTOCAST,
        *options.DIMS,
        options.TRUST,
        JSON,
    ]
)
def memory(
    model: str, train: bool, optimizer: str | None, device: str | None, json: bool, **building: Any
) -> None:
    """Show the peak memory of inference or a training step, at any size."""
    name = (optimizer or "adamw").lower().replace("-", "_")
    if name not in (*get_args(Optimizer), "none"):
        names = ", ".join(get_args(Optimizer))
        raise InvalidInput(f"--optimizer takes {names} or none, not {optimizer!r}.")
    question = {key: building.pop(key) for key in ("batch", "length", "gpus", "fits")}
    if (fits := question["fits"] or "").isdigit() and len(fits) < 4:
        raise InvalidInput(f"--fits {fits} has no unit. Write {fits}GB or {fits}GiB.")
    question["train"] = train or optimizer is not None
    question["optimizer"] = None if name == "none" else name
    if is_source(model):
        from catalog.client.tracing import memory_here

        request = trace_request(model, building | {"profile": True, "backward": False})
        with prints_to_stderr():
            body = memory_here(request, device or "meta", question, note)
    elif given := first_given(building):
        raise InvalidInput(
            f"`{given}` changes how a model is built or called, so give its source, as in "
            "hf:ORG/NAME or model.py:build, in place of a profile that was made already."
        )
    else:
        body = Client().memory(model, **question, device=device)
    show(body, _show_memory, json)
    if body["fit"] and not body["fit"]["fits"]:
        raise Exit(EXIT_FOUND)


def _show_profiles(body: Body, json: bool = False) -> None:
    columns = {
        "DEVICE": lambda item: " ".join(filter(None, (item["device"], item["autocast"]))),
        ">BATCH": lambda item: item["batch"],
        ">LENGTH": lambda item: item["length"],
        ">INFERENCE": lambda item: bytes_text(item["inference_bytes"]),
        ">TRAINING": lambda item: bytes_text(item["training_bytes"]),
        ">FORWARD": lambda item: duration_text(item["forward_seconds"]),
        ">BACKWARD": lambda item: duration_text(item["backward_seconds"]),
    }
    show_list(body, columns, "This version has no profile. `catalog profile` adds one.", json)


def _show_memory(body: Body) -> None:
    step = "A training step" if body["train"] else "Inference"
    step += f" with {body['optimizer']}" if body["optimizer"] else ""
    step += f" at {sizes}" if (sizes := _sizes(body)) else ""
    amount = ("at most " if body["basis"] == "upper_bound" else "") + bytes_text(body["peak_bytes"])
    where = "on a GPU" if body["device"] == "meta" else f"({cell(body['device'])})"
    if body["gpus"] > 1:
        where = f"on each of {body['gpus']} GPUs"
    say(f"{step} takes {amount} {where}.")
    if body["fit"]:
        _show_fit(body)
    say(f"\nThe peak is {_place(body['peak'])}:")
    parts = body["peak"]["parts"]
    rows = [(name.replace("_", " "), bytes_text(parts[name]), "") for name in parts if parts[name]]
    rows.append(("total", bytes_text(body["peak_bytes"]), _BASES[body["basis"]]))
    if body["reserve_bytes"]:
        reserve = bytes_text(body["reserve_bytes"])
        rows.append(("reserve", reserve, "left free for the CUDA context and fragmentation"))
    rows += [(name, "", text) for name, text in body["assumptions"].items()]
    show_table(["PART", ">BYTES", "ASSUMES"], rows)
    layers = sorted((m for m in body["modules"] if m["is_layer"]), key=lambda m: -m["saved_bytes"])
    if layers:
        say()
        most = [
            (module_name(m["path"]), bytes_text(m["saved_bytes"])) for m in layers[:_MODULES_SHOWN]
        ]
        show_table(["LAYER THAT SAVES MOST", ">BYTES"], most)
    say(f"\n{cell(body['holds'])}")
    if body["measured_bytes"] is not None:
        without = ", with no optimizer," if body["optimizer"] else ""
        say(f"A real run of this size{without} took {bytes_text(body['measured_bytes'])}.")
    for line in body["notes"]:
        note(cell(line))


def _show_fit(body: Body) -> None:
    fit = body["fit"]
    verdict = "fits" if fit["fits"] else "does not fit"
    if not fit["fits"] and body["basis"] == "upper_bound":
        verdict = "is not known to fit"
    text = f"It {verdict} in {bytes_text(fit['bytes'])}."
    if fit["max_batch"]:
        text += f" The largest batch is {fit['max_batch']:,}."
    elif fit["max_batch"] == 0:
        text += " No batch does."
    say(text)
    for item in body["advice"]:
        say(f"It would fit with {cell(item['options'])}, at {bytes_text(item['peak_bytes'])}.")


def _sizes(body: Body) -> str:
    return ", ".join(f"{name} {body[name]:,}" for name in ("batch", "length") if body[name])


def _place(peak: Body) -> str:
    if peak["phase"] == "optimizer":
        return "in the optimizer's update"
    op = "" if peak["op"] is None else f", op {peak['op']}"
    where = cell(f"{peak['kernel'] or 'the start'} of {module_name(peak['module'])}")
    return f"in the {peak['phase']} pass, at {where}{op}"
