"""Commands that trace a model: to a file, by a worker, or here for the catalog."""

import sys
from pathlib import Path
from typing import Any

import click
from click import Argument
from click.exceptions import Exit

from catalog.cli import options
from catalog.cli.options import JSON, PATH, flag, option, repeated, trace_source
from catalog.cli.output import (
    EXIT_ERROR,
    Body,
    check_writable,
    confirm,
    note,
    prints_to_stderr,
    reference,
    say,
    show,
    show_json,
    show_table,
    warn_of_blind_spots,
    warn_of_blind_spots_in,
    write_file,
)
from catalog.client import Client
from catalog.client.models import sidecar_of
from catalog.errors import InvalidInput
from catalog.graph.formatting import count_text, counted
from catalog.sources.kinds import FORMS


@click.command(
    params=[
        Argument(["source"], help=f"{FORMS}."),
        option("--output", "-o", type=PATH, required=True, help="The .json file to write, or -."),
        *options.TRACING,
        options.LOCAL_DEVICE,
    ]
)
def trace(source: str, output: Path, check: bool | None, **tracing: Any) -> None:
    """Trace a model into a file, with no server."""
    check_writable(output)
    if tracing["profile"] and str(output) == "-":
        raise InvalidInput("A profile is written beside its graph, so name a file with -o.")
    graph, _, made = trace_source(source, check=check is not False, **tracing)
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
    warn_of_blind_spots_in(graph)


@click.command(
    params=[
        Argument(["source"], help=f"{FORMS}; or a .yaml manifest of many."),
        *options.TRACING,
        *options.JOB,
        options.NO_WAIT,
        *options.DETAILS,
        JSON,
    ]
)
def submit(source: str, name: str | None, no_wait: bool, json: bool, **given: Any) -> None:
    """Have a worker trace a model into the catalog."""
    client = Client()
    given |= {"wait": not no_wait, "progress": note}
    try:
        if _is_manifest(source, name):
            _show_batch(client.submit_manifest(source, **given), json)
            return
        body = client.submit(source, name, **given)
    except KeyboardInterrupt:
        note("\nA job that was accepted goes on, until `catalog jobs cancel JOB`.")
        raise
    if no_wait:
        follow = f"Follow it with: catalog jobs wait {body['job']}"
        confirm(body, f"{reference(body)} is accepted. {follow}", json)
    else:
        show_ready(client, body, json)


@click.command(
    params=[
        Argument(["source"], help=f"{FORMS}; a saved graph's .json; or a .yaml manifest."),
        flag("--if-changed", help="Make no version if structure and weights URI are the same."),
        *options.TRACING,
        options.LOCAL_DEVICE,
        *options.DETAILS,
        JSON,
    ]
)
def publish(source: str, name: str | None, json: bool, **given: Any) -> None:
    """Trace a model here, with your own packages, and add it to the catalog."""
    client = Client()
    if _is_manifest(source, name):
        with prints_to_stderr():
            body = client.publish_manifest(source, progress=note, **given)
        _show_batch(body, json)
    else:
        with prints_to_stderr():
            body = client.publish(source, name, progress=note, **given)
        show_ready(client, body, json)


def show_ready(client: Client, body: Body, json: bool) -> None:
    """Show the version that a job or a publication ended in."""
    version = client.version(reference(body))
    if json:
        show_json(body)
    elif body.get("created", True):
        totals = _totals(*(version[name] for name in ("layers", "ops", "params", "flops")))
        device = {"meta": " without weights", None: ""}.get(version["device"])
        traced = f" on {version['device']}" if device is None else device
        say(f"{reference(body)} is ready: {totals}, in {version['mode']} mode{traced}.")
    else:
        say(f"{reference(body)} is the same already, so no version was made.")
    if version["blind_spots"]:
        warn_of_blind_spots(client.tree(reference(body), depth=0)["blind_spots"])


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
            (item["line"], item["source"], item["version"] and reference(item), item["status"])
            for item in items
        ]
        show_table([">LINE", "SOURCE", "VERSION", "STATUS"], rows)
    for item in items:
        if item["error"]:
            note(f"\nLine {item['line']}: {item['error']}")
        if item.get("blind_spots"):
            warn_of_blind_spots(item["blind_spots"], f" in {reference(item)}")
    note(f"\n{counted(len(items), 'model')}, of which {body['failed'] or 'none'} failed.")
    if body["failed"]:
        raise Exit(EXIT_ERROR)


def _totals(layers: int, ops: int, params: int, flops: int) -> str:
    sizes = f"{count_text(params)} parameters, {count_text(flops)} FLOPs"
    return f"{counted(layers, 'layer')}, {counted(ops, 'op')}, {sizes}"


imports = click.Group("import", help="Bring in every model of another registry.")


@imports.command(
    params=[
        Argument(["uri"], required=False, help="The server. By default, MLFLOW_TRACKING_URI."),
        repeated("--rename", metavar="THEIRS=OURS", help="The name that a model gets here."),
        options.TRUST,
        options.TEAM,
        *options.JOB,
        JSON,
    ]
)
def mlflow(rename: list[str] | None, json: bool, **given: Any) -> None:
    """Submit an MLflow registry's PyTorch models. A later run adds what is new."""
    body = Client().import_mlflow(rename=dict(map(_renaming, rename or ())), progress=note, **given)
    show(body, _show_import, json)
    if body["failed"]:
        raise Exit(EXIT_ERROR)


def _renaming(text: str) -> tuple[str, str]:
    theirs, _, ours = text.rpartition("=")
    if not (theirs and ours):
        raise InvalidInput(f"Write --rename as THEIRS=OURS, as in 'Fraud Net=fraud', not {text!r}.")
    return theirs, ours


def _show_import(body: Body) -> None:
    news = [item for item in body["items"] if item["status"] != "unchanged"]
    if news:
        rows = [(_origin(i), i["version"] and reference(i), i["status"]) for i in news]
        show_table(["MLFLOW", "VERSION", "STATUS"], rows)
    for alias in body["aliases"]:
        name = f"{alias['model']}@{alias['alias']}"
        if alias["error"]:
            note(f"\n{name}: {alias['error']}")
        else:
            say(f"{name} now points at version {alias['version']}.")
    for item in news:
        if item["error"]:
            note(f"\n{_origin(item)}: {item['error']}")
    models = counted(len({item["mlflow_name"] for item in body["items"]}), "model")
    say(
        f"\n{models}: {counted(body['added'], 'version')} added, {body['unchanged']} here already, "
        f"{body['skipped']} skipped, {body['failed']} failed."
    )


def _origin(item: Body) -> str:
    return "/".join(map(str, filter(None, (item["mlflow_name"], item["mlflow_version"]))))
