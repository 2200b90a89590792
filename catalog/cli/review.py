"""Commands that gate a pull request: findings against a baseline, and two versions compared."""

from enum import StrEnum, auto
from pathlib import Path
from typing import Annotated, Any, cast

import typer

from catalog.cli.options import Json, Model
from catalog.cli.output import EXIT_FOUND, Body, cell, check_writable, note, say, show, tensor
from catalog.client import Client
from catalog.errors import InvalidInput
from catalog.graph.formatting import counted, module_name


class DiffFormat(StrEnum):
    text = auto()
    markdown = auto()
    json = auto()


def findings(model: Model, json: Json = False) -> None:
    """List what never ran, gets no gradient, is thrown away, is tied or cannot be seen."""
    show(Client().findings(model), _show_findings, json)


def check(
    model: Model,
    baseline: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Findings that are accepted.")
    ] = None,
    write_baseline: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Accept today's findings into this file.")
    ] = None,
    json: Json = False,
) -> None:
    """Exit with 1 if there are findings that a baseline does not accept."""
    client = Client()
    if write_baseline:
        from catalog.graph.format.baseline import write_baseline as write

        if baseline:
            raise InvalidInput("Give --baseline to read one, or --write-baseline to write one.")
        check_writable(write_baseline)
        write(write_baseline, client.findings(model)["items"])
    body = client.check(model, baseline or write_baseline)
    show(body, _show_findings, json)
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
        raise typer.Exit(EXIT_FOUND)


def diff(
    before: Model,
    after: Model,
    exit_code: Annotated[
        bool, typer.Option("--exit-code", help="Exit with 1 if they differ.")
    ] = False,
    limits: Annotated[
        list[str] | None,
        typer.Option(
            "--max", metavar="FIGURE=GROWTH", help="Exit with 1 past this: flops=+5%, params=+1M."
        ),
    ] = None,
    ignore: Annotated[
        list[str] | None,
        typer.Option(metavar="PATTERN", help="Leave out these modules: 'head', '*.dropout'."),
    ] = None,
    format: Annotated[
        DiffFormat, typer.Option(help="markdown is for a pull request's comment.")
    ] = DiffFormat.text,
    json: Json = False,
) -> None:
    """Show what changed between two versions, stored or saved."""
    from catalog.graph.analysis.diff.budgets import read_limits
    from catalog.graph.render.review import diff_markdown, diff_text

    body = Client().diff(before, after, ignore=ignore or (), max=read_limits(limits or ()))
    write = diff_markdown if format is DiffFormat.markdown else diff_text
    show(body, lambda body: say(write(cast(Any, body))), json or format is DiffFormat.json)
    if ignore and not body["identical"] and not body["ignored"]:
        note("No module matches --ignore. A pattern must match a whole path, as '*.attn' does.")
    if any(budget["exceeded"] for budget in body["budgets"]) or (
        exit_code and not body["identical"]
    ):
        raise typer.Exit(EXIT_FOUND)


def _show_findings(body: Body) -> None:
    found = body["unaccepted" if "unaccepted" in body else "items"]
    for finding in found:
        place = f" at {cell(finding['source'])}" if finding["source"] else ""
        say(f"{finding['kind']} in {cell(module_name(finding['module']))}{place}")
        say(f"  {cell(finding['message'])}")
    accepted = len(body["items"]) - len(found) - len(body.get("unjudged", ()))
    inputs = ", ".join(tensor(item) for item in body["inputs"]) or "no tensor inputs"
    say(
        "\n" * bool(found)
        + (counted(len(found), "finding") if found else "No findings")
        + (f" beyond the {accepted:,} accepted" if accepted else "")
        + f", in {body['mode']} mode with {inputs}."
    )
    for line in body["unchecked"]:
        note(f"Not checked: {line}")
