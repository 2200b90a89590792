"""Arguments and options that many commands share, and readers for what people type in them."""

import math
import re
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import typer

from catalog.cli.output import note, prints_to_stderr
from catalog.errors import InvalidInput
from catalog.names import default_model_name
from catalog.sources.spec import is_source
from catalog.textfiles import read_text, typed_value


def _saved_if_source(context: typer.Context, model: str) -> str:
    """Trace a source into a file that lasts as long as the command."""
    if not is_source(model):
        return model
    from catalog.client.models import sidecar_of
    from catalog.client.submissions import trace_request
    from catalog.client.tracing import trace_here

    is_measured = context.params.get("by") in _NEEDS_PROFILE
    options = {"profile": is_measured, "check": context.info_name in ("findings", "diff")}
    request = trace_request(model, options)
    if request.spec.traits.is_saved_model:
        raise InvalidInput(f"Loading {model} can run code. Use `catalog trace --trust` first.")
    # A model of the hub may be larger than this machine.
    needs_weights = is_measured and context.params["by"] not in ("memory", "saved_bytes")
    is_weightless = request.spec.traits.prefix == "hf:" and not needs_weights
    device = context.params.get("device") or ("meta" if is_weightless else "cpu")
    with prints_to_stderr():
        traced = trace_here(request, device, note)
    folder = context.with_resource(TemporaryDirectory(prefix="catalog-"))
    path = Path(folder, f"{default_model_name(model)}.json")
    path.write_text(traced.graph.to_json(), encoding="utf-8")
    if traced.profile:
        sidecar_of(path).write_text(traced.profile.to_json(), encoding="utf-8")
    return str(path)


_NEEDS_PROFILE = ("memory", "saved_bytes", "seconds", "time", "backward_seconds")
Model = Annotated[
    str,
    typer.Argument(
        metavar="MODEL",
        help="name, name:3, name@alias, a saved graph's .json path, or a source to trace now.",
        callback=_saved_if_source,
    ),
]
Stored = Annotated[str, typer.Argument(metavar="MODEL", help="name, name:3 or name@alias.")]
Json = Annotated[bool, typer.Option("--json", help="Print the HTTP response body.")]
ShowCypher = Annotated[
    bool, typer.Option("--cypher", "--show-cypher", help="Show the query that answered.")
]
Depth = Annotated[
    int | None,
    typer.Option("--depth", "-d", help="Answer with the modules this many levels below the root."),
]
Types = Annotated[
    list[str] | None,
    typer.Option(
        "--type", "--types", "-t", help="Use the outermost modules of these classes as nodes."
    ),
]
ProfileDevice = Annotated[
    str | None,
    typer.Option("--device", help="Which profile: cpu, cuda, meta, or part of a GPU's name."),
]
Limit = Annotated[int | None, typer.Option("--limit", "-n", min=1, help="Show only this many.")]
TIME_HELP = "A month (2026-03), a day or an ISO time; UTC unless it has an offset."

_MULTIPLES = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9, "g": 10**9, "t": 10**12}


def pairs(texts: Iterable[str] | None, option: str) -> dict[str, str]:
    """Read the values of an option that is repeated as NAME=VALUE."""
    found: dict[str, str] = {}
    for text in texts or ():
        name, equals, value = (part.strip() for part in text.partition("="))
        if not (name and equals):
            raise InvalidInput(f"{option} takes NAME=VALUE, not {text!r}.")
        if name in found:
            raise InvalidInput(f"{option} gives {name!r} twice. Keep one.")
        found[name] = value
    return found


def typed_pairs(texts: Iterable[str] | None, option: str) -> dict[str, Any]:
    return {name: typed_value(value) for name, value in pairs(texts, option).items()}


def split_commas(texts: Iterable[str] | None) -> list[str]:
    return [part.strip() for text in texts or () for part in text.split(",") if part.strip()]


def description_text(text: str | None) -> str | None:
    """Read the file that "@FILE" names. A description such as "@ana's model" is itself."""
    if text and re.fullmatch(r"@\S+", text):
        return read_text(Path(text[1:]).expanduser())
    return text


def amount(text: str | None, option: str) -> int | None:
    """Read "25000000", "25,000,000", "2.5e7" or "25M"."""
    if text is None:
        return None
    digits = re.sub(r"[,_](?=\d{3}(\D|$))", "", text.strip().lower())
    match = re.fullmatch(r"(\d+(?:\.\d+)?(?:e\d{1,2})?) ?([kmbgt]?)", digits)
    number = float(match[1]) * _MULTIPLES[match[2]] if match else math.inf
    if number >= 2**63:
        raise InvalidInput(f"{option} takes a number such as 25000000, 25M or 1.5B, not {text!r}.")
    return round(number)


def group(help: str) -> typer.Typer:
    """Return an empty group of subcommands."""
    return typer.Typer(help=help, no_args_is_help=True)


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
Dtype = Annotated[
    str | None,
    typer.Option("--dtype", metavar="float32|bfloat16|float16", help="For hf:, the weights' type."),
]
Checkpointing = Annotated[
    bool, typer.Option("--checkpointing", help="For hf:, recompute activations in training.")
]
Lora = Annotated[
    int | None,
    typer.Option("--lora", metavar="RANK", help="For hf:, add LoRA to every linear layer."),
]
Quantize = Annotated[
    str | None,
    typer.Option("--quantize", metavar="int8|int4", help="For hf:, quantize the linear layers."),
]
NoCheck = Annotated[
    bool, typer.Option("--no-check", help="Leave out the experiments that test for leaks.")
]
Causal = Annotated[
    bool | None,
    typer.Option("--causal/--not-causal", help="Whether no position may depend on a later one."),
]
BatchDims = Annotated[
    list[str] | None,
    typer.Option("--batch-dims", metavar="INPUT=DIM", help="An input's batch dimension: src=1."),
]
LengthDims = Annotated[
    list[str] | None,
    typer.Option("--length-dims", metavar="INPUT=DIM", help="Its length: src=0, or mask=0,1."),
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


def check_options(
    no_check: bool, causal: bool | None, batch_dims: list[str] | None, length_dims: list[str] | None
) -> dict[str, Any]:
    def dims(texts: list[str] | None, option: str) -> dict[str, list[str]] | None:
        return {name: split_commas([text]) for name, text in pairs(texts, option).items()} or None

    return {
        "check": False if no_check else None,
        "causal": causal,
        "batch_dims": dims(batch_dims, "--batch-dims"),
        "length_dims": dims(length_dims, "--length-dims"),
    }


def hf_options(
    dtype: str | None, checkpointing: bool, lora: int | None, quantize: str | None
) -> dict[str, Any]:
    return {
        "dtype": dtype,
        "checkpointing": checkpointing or None,
        "lora": lora,
        "quantize": quantize,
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
