"""The options that `trace`, `submit` and `publish` share."""

from typing import Annotated, Any

import typer

from catalog.cli.options import description_text, split_commas, typed_pairs
from catalog.cli.terminal import note

Inputs = Annotated[
    list[str] | None,
    typer.Option(
        "--input", "-i", metavar="SPEC", help="An example input: [name=]1x3x224x224[:dtype]."
    ),
]
Arguments = Annotated[
    list[str] | None,
    typer.Option(
        "--arg", "-a", metavar="NAME=VALUE", help="An argument of the constructor or factory."
    ),
]
Method = Annotated[
    str | None, typer.Option("--method", help="The method to call, in place of forward.")
]
Mode = Annotated[
    str | None, typer.Option("--mode", metavar="train|eval", help="The mode to trace in.")
]
NoBackward = Annotated[bool, typer.Option("--no-backward", help="Leave out the backward graph.")]
Pretrained = Annotated[bool, typer.Option("--pretrained", help="Download a zoo model's weights.")]
Weights = Annotated[
    str | None,
    typer.Option(
        "--weights", metavar="FILE", help="A state dict or safetensors file to load into the model."
    ),
]
Trust = Annotated[
    bool, typer.Option("--trust", help="Load a saved model, which can run code, without isolation.")
]
Profiled = Annotated[bool, typer.Option("--profile", help="Measure memory and time too.")]
Autocast = Annotated[
    str | None,
    typer.Option("--autocast", metavar="bfloat16|float16", help="Profile in mixed precision."),
]
Here = Annotated[
    str | None, typer.Option("--device", help="cpu (the default), cuda:N, or meta for no weights.")
]
Device = Annotated[
    str | None,
    typer.Option("--device", help="auto (the default), cpu, cuda, cuda:N, or meta for no weights."),
]
Queue = Annotated[str | None, typer.Option("--queue", help="A named queue of workers.")]
Name = Annotated[
    str | None, typer.Option("--name", help="The model's name. By default, the source's last part.")
]
Description = Annotated[
    str | None, typer.Option("--description", help="Markdown, or @FILE to read it.")
]
Tags = Annotated[list[str] | None, typer.Option("--tag", help="A tag. Repeat it for more.")]
Owner = Annotated[str | None, typer.Option("--owner", help="The model's owner.")]
Team = Annotated[str | None, typer.Option("--team", help="The model's team.")]
Commit = Annotated[str | None, typer.Option("--git-commit", help="The commit that holds the code.")]
WeightsUri = Annotated[
    str | None, typer.Option("--weights-uri", help="Where the weights are kept.")
]
Parent = Annotated[
    str | None,
    typer.Option("--parent", metavar="MODEL", help="The version that this one was derived from."),
]
Key = Annotated[
    str | None,
    typer.Option(
        "--idempotency-key", help="Run again with the same key, and no second version is made."
    ),
]


def tracing_options(
    inputs: list[str] | None,
    arguments: list[str] | None,
    method: str | None,
    mode: str | None,
    no_backward: bool,
    pretrained: bool,
    weights: str | None,
    trust: bool,
    profile: bool,
    autocast: str | None,
) -> dict[str, Any]:
    return {
        "inputs": inputs or None,
        "arguments": typed_pairs(arguments, "--arg") or None,
        "method": method,
        "mode": mode,
        "backward": False if no_backward else None,
        "pretrained": pretrained or None,
        "weights": weights or None,
        "trust": trust or None,
        "profile": profile or None,
        "autocast": autocast,
    }


def registry_options(
    description: str | None,
    tags: list[str] | None,
    owner: str | None,
    team: str | None,
    git_commit: str | None,
    weights_uri: str | None,
    parent: str | None,
    idempotency_key: str | None,
) -> dict[str, Any]:
    return {
        "description": description_text(description),
        "tags": split_commas(tags) or None,
        # In CI these come from variables, and one that is not set arrives as "".
        "owner": owner or None,
        "team": team or None,
        "git_commit": git_commit or None,
        "weights_uri": weights_uri or None,
        "parent": parent or None,
        "idempotency_key": idempotency_key or None,
        "progress": note,
    }
