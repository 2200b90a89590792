"""Commands that gate a pull request: findings against a baseline, and two models compared."""

import os
from collections.abc import Set
from pathlib import Path
from typing import Any, cast

import click
from click import Argument
from click.exceptions import Exit

from catalog.cli import options
from catalog.cli.options import (
    JSON,
    MODEL,
    PATH,
    any_model,
    choice,
    first_given,
    flag,
    named_values,
    option,
    repeated,
    trace_source,
)
from catalog.cli.output import (
    EXIT_FOUND,
    Body,
    cell,
    check_writable,
    note,
    prints_to_stderr,
    say,
    show,
    tensor,
)
from catalog.client import Client
from catalog.client.models import Model
from catalog.client.submissions import trace_request
from catalog.errors import InvalidInput
from catalog.graph.formatting import counted
from catalog.sources.spec import is_source

_NOT_OWN_CODE = {"site-packages", "node_modules", "build"}


_HELD = {
    "batch": "no sample depends on another",
    "causal": "no position depends on a later one",
    "padding": "nothing depends on what is under the mask",
}


@click.command(params=[MODEL, JSON])
def findings(model: Model, json: bool) -> None:
    """List a graph's errors and notes, and which invariants held."""
    show(Client().findings(model), _show_findings, json)


@click.command(
    params=[
        Argument(["model"], help="A source such as model.py:build, a saved graph, or name:3."),
        option("--baseline", type=PATH, help="A file of findings that are accepted."),
        option("--write-baseline", type=PATH, help="Accept today's findings into this file."),
        choice(
            "--format",
            among=["text", "github", "json"],
            help="github marks the lines in a pull request.",
        ),
        *options.BUILDING,
        *options.HF,
        *options.CHECKS,
        options.LOCAL_DEVICE,
        JSON,
    ]
)
def check(
    model: str,
    baseline: Path | None,
    write_baseline: Path | None,
    format: str,
    json: bool,
    **tracing: Any,
) -> None:
    """Look for bugs that train without an error. Exit with 1 on one that is not accepted."""
    from catalog.graph.format import baseline as baselines
    from catalog.graph.render.review import finding_annotation

    if baseline and write_baseline:
        raise InvalidInput("Give --baseline to read one, or --write-baseline to write one.")
    if write_baseline:
        check_writable(write_baseline)
    # Read before a trace that may take minutes.
    accepted = baselines.read_baseline(baseline) if baseline else set()
    client, graph = Client(), _traced_or_named(model, tracing)
    if write_baseline:
        baselines.write_baseline(write_baseline, client.findings(graph)["items"])
        accepted = baselines.read_baseline(write_baseline)
    body = client.check(graph, baseline or write_baseline)
    show(body, lambda body: _show_findings(body, accepted), json or format == "json")
    if format == "github" and not json:
        for finding in body["unaccepted"]:
            say(finding_annotation(finding, _file_of(finding["source"], model)))
    if write_baseline:
        note(f"Wrote {write_baseline}. Check against it with --baseline.")
    if body["stale"]:
        note(f"The baseline accepts what is no longer found: {cell(body['stale'])}")
    for finding in body["unjudged"]:
        note(
            f"The baseline predates this kind of finding, so it passes: {cell(finding['message'])}"
        )
    if body["unaccepted"]:
        note(f"To accept what is found, run this with --write-baseline {baseline or 'FILE'}.")
        raise Exit(EXIT_FOUND)


@click.command(
    params=[
        any_model("before"),
        any_model("after"),
        flag("--exit-code", help="Exit with 1 if they differ."),
        repeated("--max", "limits", help="Exit with 1 past this growth: flops=+5%, params=+1M."),
        repeated("--ignore", metavar="PATTERN", help="Leave out modules: 'head', '*.dropout'."),
        choice(
            "--format",
            among=["text", "markdown", "json"],
            help="markdown is for a pull request's comment.",
        ),
        JSON,
    ]
)
def diff(
    before: Model,
    after: Model,
    exit_code: bool,
    limits: list[str] | None,
    ignore: list[str] | None,
    format: str,
    json: bool,
) -> None:
    """Show what changed between two versions, stored or saved."""
    from catalog.graph.analysis.diff.budgets import read_limits
    from catalog.graph.render.review import diff_markdown, diff_text

    body = Client().diff(before, after, ignore=ignore or (), max=read_limits(limits or ()))
    write = diff_markdown if format == "markdown" else diff_text
    show(body, lambda body: say(write(cast(Any, body))), json or format == "json")
    if ignore and not body["identical"] and not body["ignored"]:
        note("No module matches --ignore. A pattern must match a whole path, as '*.attn' does.")
    is_over = any(budget["exceeded"] for budget in body["budgets"])
    if is_over or (exit_code and not body["identical"]):
        raise Exit(EXIT_FOUND)


@click.command(
    params=[
        Argument(["a"], help="A source, such as old.py:build."),
        Argument(["b"], help="Another, which runs on A's inputs."),
        *options.CALLING,
        named_values("--b-arg", help="An --arg of B alone."),
        repeated("--weights", metavar="FILE", help="For both; or given twice, A's and then B's."),
        options.PRETRAINED,
        options.TRUST,
        options.LOCAL_DEVICE,
        JSON,
    ]
)
def compare(
    a: str,
    b: str,
    b_arg: Body | None,
    weights: list[str] | None,
    device: str | None,
    json: bool,
    **both: Any,
) -> None:
    """Name the first layer at which two models' values part, and exit with 1 if there is one."""
    from catalog.client.tracing import compare_here

    files = weights or [""]
    if len(files) > 2:
        raise InvalidInput("Give --weights once for both models, or once for each.")
    arguments = (both["arguments"] or {}) | (b_arg or {})
    first = trace_request(a, both | {"weights": files[0] or None})
    second = trace_request(b, both | {"weights": files[-1] or None, "arguments": arguments})
    with prints_to_stderr():
        body = compare_here(first, second, device or "cpu")
    show(body, _show_comparison, json)
    if body["difference"]:
        raise Exit(EXIT_FOUND)


def _traced_or_named(model: str, tracing: dict[str, Any]) -> Model:
    # For a file with no factory, the source's own error says what to add.
    if is_source(model) or model.endswith(".py"):
        tracing["check"] = tracing["check"] is not False
        return trace_source(model, **tracing).graph
    if given := first_given(tracing):
        raise InvalidInput(
            f"{model} is traced already, so `{given}` cannot apply. Check its source instead, "
            "as in model.py:build."
        )
    return model


def _file_of(source: str | None, model: str) -> str | None:
    """Find a graph's `package/file.py:line` in the checkout, as a path from its root."""
    label = (source or "").rpartition(":")[0]
    root = Path(os.getenv("GITHUB_WORKSPACE", "")).resolve()
    found = []
    for folder, below, _ in os.walk(root) if label else ():
        below[:] = [name for name in below if name[0] != "." and name not in _NOT_OWN_CODE]
        if (file := Path(folder, label)).is_file():
            found.append(file)
    if len(found) > 1:  # Then only one that lies with the source can be meant.
        start = Path(model.partition(":")[0]).resolve()
        beside = [file for file in found if file == start.parent / label]
        found = beside or [file for file in found if file.is_relative_to(start)]
    return found[0].relative_to(root).as_posix() if len(found) == 1 else None


def _show_findings(body: Body, accepted: Set[str] = frozenset()) -> None:
    from catalog.graph.format.baseline import is_accepted
    from catalog.graph.render.review import finding_text

    found = [finding for finding in body["items"] if not is_accepted(finding, accepted)]
    for finding in found:
        say(finding_text(finding) + "\n")
    kinds = {finding["kind"] for finding in body["items"]}
    for name, held in body["invariants"].items():
        if held is None:
            say(f"{name + ':':9}not tested. {cell(body['untested'][name])}")
        elif name == "causal" and not held and "future_leak" not in kinds:
            say(f"{name + ':':9}no, as in an encoder. If it should be, add --causal.")
        else:
            say(f"{name + ':':9}" + (f"held, {_HELD[name]}." if held else "broken."))
    if (reason := body["untested"].get("finite")) and reason != body["untested"].get("batch"):
        say(f"{'finite:':9}not tested. {cell(reason)}")
    passed = len(body["items"]) - len(found) - len(body.get("unjudged", ()))
    errors = sum(finding["severity"] == "error" for finding in found)
    counts = f"{counted(errors, 'error')} and {counted(len(found) - errors, 'note')}"
    inputs = ", ".join(tensor(item) for item in body["inputs"]) or "no tensor inputs"
    say(
        (counts if found else "No findings")
        + (f" beyond the {passed:,} accepted" if passed else "")
        + f", in {body['mode']} mode with {inputs}."
    )
    for line in body["unchecked"]:
        note(f"Not checked: {line}")


def _show_comparison(body: Body) -> None:
    agreed = f"{counted(body['compared'], 'call')}, with a gap of {body['largest_gap']:.2g} at most"
    if difference := body["difference"]:
        say(cell(difference["message"]))
        say(f"It ran at {cell(difference['source'])}. Before it the models agree in {agreed}.")
    else:
        inputs = ", ".join(map(tensor, body["inputs"])) or "no tensor inputs"
        say(f"The models agree in {agreed}, on one example: {inputs}.")
