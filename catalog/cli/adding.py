"""Commands that trace a model: to a file, by a worker, or here for the catalog."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from catalog.cli.options import (
    Arguments,
    Autocast,
    BatchDims,
    Causal,
    Checkpointing,
    Commit,
    Description,
    Device,
    Dtype,
    Here,
    Inputs,
    Json,
    Key,
    LengthDims,
    Lora,
    Method,
    Mode,
    Name,
    NoBackward,
    NoCheck,
    Owner,
    Parent,
    Pretrained,
    Profiled,
    Quantize,
    Queue,
    Tags,
    Team,
    Trust,
    Weights,
    WeightsUri,
    check_options,
    hf_options,
    registry_options,
    tracing_options,
)
from catalog.cli.output import (
    EXIT_ERROR,
    Body,
    check_writable,
    note,
    prints_to_stderr,
    say,
    show_json,
    show_table,
    warn_of_blind_spots,
    write_file,
)
from catalog.client import Client
from catalog.client.models import sidecar_of
from catalog.errors import InvalidInput
from catalog.graph.formatting import count_text, counted
from catalog.sources.kinds import FORMS


def trace(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help=f"{FORMS}.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The .json file to write, or -.")],
    inputs: Inputs = None,
    arguments: Arguments = None,
    method: Method = None,
    mode: Mode = None,
    no_backward: NoBackward = False,
    pretrained: Pretrained = False,
    weights: Weights = None,
    trust: Trust = False,
    profile: Profiled = False,
    autocast: Autocast = None,
    dtype: Dtype = None,
    checkpointing: Checkpointing = False,
    lora: Lora = None,
    quantize: Quantize = None,
    no_check: NoCheck = False,
    causal: Causal = None,
    batch_dims: BatchDims = None,
    length_dims: LengthDims = None,
    device: Here = None,
) -> None:
    """Trace a model into a file, with no server."""
    from catalog.client.submissions import trace_request
    from catalog.client.tracing import trace_here
    from catalog.graph.analysis.items import blind_spot_items

    check_writable(output)
    if profile and str(output) == "-":
        raise InvalidInput("A profile is written beside its graph, so name a file with -o.")
    options = tracing_options(
        inputs, arguments, method, mode, no_backward, pretrained, weights, trust, profile, autocast
    )
    options |= hf_options(dtype, checkpointing, lora, quantize)
    options |= check_options(no_check, causal, batch_dims, length_dims)
    request = trace_request(source, options | {"check": not no_check})
    with prints_to_stderr():
        graph, _, made = trace_here(request, device or "cpu", note)
    if str(output) == "-":
        sys.stdout.buffer.write(graph.to_json().encode())
    else:
        write_file(output, graph.to_json())
        root, layers = graph.modules[0], sum(module.is_layer for module in graph.modules)
        say(f"Wrote {output}: {_totals(layers, len(graph.ops), root.params, root.flops)}.")
        if made:
            write_file(sidecar_of(output), made.to_json())
            say(f"Wrote {sidecar_of(output)}. Ask it with: catalog memory {output}")
        if errors := sum(item["severity"] == "error" for item in graph.findings()["items"]):
            note(f"It has {counted(errors, 'error')}. See: catalog check {output}")
        if output.suffix.lower() != ".json":
            note("Other commands take it for a saved graph only if its name ends in .json.")
    warn_of_blind_spots(blind_spot_items(graph.document))


def submit(
    source: Annotated[
        str, typer.Argument(metavar="SOURCE", help=f"{FORMS}; or a .yaml manifest of many.")
    ],
    name: Name = None,
    inputs: Inputs = None,
    arguments: Arguments = None,
    method: Method = None,
    mode: Mode = None,
    no_backward: NoBackward = False,
    pretrained: Pretrained = False,
    weights: Weights = None,
    trust: Trust = False,
    profile: Profiled = False,
    autocast: Autocast = None,
    dtype: Dtype = None,
    checkpointing: Checkpointing = False,
    lora: Lora = None,
    quantize: Quantize = None,
    no_check: NoCheck = False,
    causal: Causal = None,
    batch_dims: BatchDims = None,
    length_dims: LengthDims = None,
    device: Device = None,
    queue: Queue = None,
    no_wait: Annotated[bool, typer.Option("--no-wait", help="Return once it is accepted.")] = False,
    timeout: Annotated[
        float | None, typer.Option(min=0, help="Stop waiting after this many seconds.")
    ] = None,
    description: Description = None,
    tags: Tags = None,
    owner: Owner = None,
    team: Team = None,
    git_commit: Commit = None,
    weights_uri: WeightsUri = None,
    parent: Parent = None,
    idempotency_key: Key = None,
    json: Json = False,
) -> None:
    """Have a worker trace a model into the catalog."""
    client = Client()
    options = tracing_options(
        inputs, arguments, method, mode, no_backward, pretrained, weights, trust, profile, autocast
    )
    options |= hf_options(dtype, checkpointing, lora, quantize)
    options |= check_options(no_check, causal, batch_dims, length_dims)
    options |= registry_options(
        description, tags, owner, team, git_commit, weights_uri, parent, idempotency_key
    )
    options |= {"device": device, "queue": queue, "wait": not no_wait, "timeout": timeout}
    with _jobs_outlive_ctrl_c():
        if _is_manifest(source, name):
            _show_batch(client.submit_manifest(source, **options), json)
            return
        body = client.submit(source, name, **options)
    if no_wait and not json:
        say(f"{_version(body)} is accepted. Follow it with: catalog jobs wait {body['job']}")
    elif no_wait:
        show_json(body)
    else:
        show_ready(client, body, json)


def publish(
    source: Annotated[
        str,
        typer.Argument(
            metavar="SOURCE", help=f"{FORMS}; a saved graph's .json; or a .yaml manifest."
        ),
    ],
    name: Name = None,
    if_changed: Annotated[
        bool,
        typer.Option(
            "--if-changed", help="Make no version if structure and weights URI are the same."
        ),
    ] = False,
    inputs: Inputs = None,
    arguments: Arguments = None,
    method: Method = None,
    mode: Mode = None,
    no_backward: NoBackward = False,
    pretrained: Pretrained = False,
    weights: Weights = None,
    trust: Trust = False,
    profile: Profiled = False,
    autocast: Autocast = None,
    dtype: Dtype = None,
    checkpointing: Checkpointing = False,
    lora: Lora = None,
    quantize: Quantize = None,
    no_check: NoCheck = False,
    causal: Causal = None,
    batch_dims: BatchDims = None,
    length_dims: LengthDims = None,
    device: Here = None,
    description: Description = None,
    tags: Tags = None,
    owner: Owner = None,
    team: Team = None,
    git_commit: Commit = None,
    weights_uri: WeightsUri = None,
    parent: Parent = None,
    idempotency_key: Key = None,
    json: Json = False,
) -> None:
    """Trace a model here, with your own packages, and add it to the catalog."""
    client = Client()
    options = tracing_options(
        inputs, arguments, method, mode, no_backward, pretrained, weights, trust, profile, autocast
    )
    options |= hf_options(dtype, checkpointing, lora, quantize)
    options |= check_options(no_check, causal, batch_dims, length_dims)
    options |= registry_options(
        description, tags, owner, team, git_commit, weights_uri, parent, idempotency_key
    )
    options |= {"device": device, "if_changed": if_changed}
    is_manifest = _is_manifest(source, name)
    with prints_to_stderr():
        if is_manifest:
            body = client.publish_manifest(source, **options)
        else:
            body = client.publish(source, name, **options)
    if is_manifest:
        _show_batch(body, json)
    else:
        show_ready(client, body, json)


def show_ready(client: Client, body: Body, json: bool) -> None:
    """Show the version that a job or a publication ended in."""
    version = client.version(_version(body))
    if json:
        show_json(body)
    elif body.get("created", True):
        totals = _totals(*(version[name] for name in ("layers", "ops", "params", "flops")))
        device = {"meta": " without weights", None: ""}.get(version["device"])
        traced = f" on {version['device']}" if device is None else device
        say(f"{_version(body)} is ready: {totals}, in {version['mode']} mode{traced}.")
    else:
        say(f"{_version(body)} is the same already, so no version was made.")
    if version["blind_spots"]:
        warn_of_blind_spots(client.tree(_version(body), depth=0)["blind_spots"])


def _is_manifest(source: str, name: str | None) -> bool:
    is_manifest = source.lower().endswith((".yaml", ".yml"))
    if is_manifest and name:
        raise InvalidInput("A manifest names its own models, so leave out --name.")
    return is_manifest


def _show_batch(body: Body, json: bool) -> None:
    items = body["items"]
    if json:
        show_json(body)
    else:
        rows = [
            (item["line"], item["source"], item["version"] and _version(item), item["status"])
            for item in items
        ]
        show_table([">LINE", "SOURCE", "VERSION", "STATUS"], rows)
    for item in items:
        if item["error"]:
            note(f"\nLine {item['line']}: {item['error']}")
        if item.get("blind_spots"):
            warn_of_blind_spots(item["blind_spots"], f" in {_version(item)}")
    note(f"\n{counted(len(items), 'model')}, of which {body['failed'] or 'none'} failed.")
    if body["failed"]:
        raise typer.Exit(EXIT_ERROR)


def _version(body: Body) -> str:
    return f"{body['model']}:{body['version']}"


def _totals(layers: int, ops: int, params: int, flops: int) -> str:
    sizes = f"{count_text(params)} parameters, {count_text(flops)} FLOPs"
    return f"{counted(layers, 'layer')}, {counted(ops, 'op')}, {sizes}"


@contextmanager
def _jobs_outlive_ctrl_c() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        note("\nA job that was accepted goes on, until `catalog jobs cancel JOB`.")
        raise
