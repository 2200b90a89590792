"""Arguments and options that many commands share, and readers for what people type in them.

An option has the name of the client's keyword that it sets, so a command can pass a group of them
on as `**options`. One that was not given is None.
"""

import math
import re
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click import Argument, Option

from catalog.cli.output import note, prints_to_stderr
from catalog.client.models import Model
from catalog.client.submissions import trace_request
from catalog.errors import InvalidInput
from catalog.sources.spec import is_source
from catalog.textfiles import read_text, typed_value

if TYPE_CHECKING:
    from catalog.client.tracing import Traced

POSITIVE = click.IntRange(min=1)
PATH = click.Path(path_type=Path, readable=False)
TIME_HELP = "A month (2026-03), a day or an ISO time; UTC unless it has an offset."
_MULTIPLES = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9, "g": 10**9, "t": 10**12}
_NEEDS_PROFILE = ("memory", "saved_bytes", "seconds", "time", "backward_seconds")


def option(*names: str, help: str, read: Callable[[Any], Any] | None = None, **more: Any) -> Option:
    """Declare an option. `read` turns what was typed into its value."""

    def value(context: click.Context, parameter: click.Parameter, typed: Any) -> Any:
        if typed is None or typed == ():
            return None
        return read(typed) if read else typed

    return Option(names, help=help, callback=value, **more)


repeated = partial(option, multiple=True, read=list)


def flag(*names: str, help: str) -> Option:
    """Declare a flag that is True or False."""
    return Option(names, help=help, is_flag=True)


def switch(*names: str, help: str, value: bool = True) -> Option:
    """Declare a flag that is `value` or, to leave the default to the client, None."""
    return option(*names, help=help, is_flag=True, read=lambda given: value if given else None)


def choice(*names: str, among: list[str], help: str) -> Option:
    """Declare an option that is one of `among`, and by default the first."""
    return Option(names, help=help, type=click.Choice(among), default=among[0])


def limit(default: int | None = None) -> Option:
    return option("--limit", "-n", type=POSITIVE, default=default, help="Show only this many.")


def pairs(texts: Iterable[str], option: str, read: Callable[[str], Any]) -> dict[str, Any]:
    """Read the values of an option that is repeated as NAME=VALUE."""
    found = {}
    for text in texts:
        name, equals, value = (part.strip() for part in text.partition("="))
        if not (name and equals):
            raise InvalidInput(f"{option} takes NAME=VALUE, not {text!r}.")
        if name in found:
            raise InvalidInput(f"{option} gives {name!r} twice. Keep one.")
        found[name] = read(value)
    return found


def named_values(*names: str, help: str, read: Callable[[str], Any] = typed_value) -> Option:
    """Declare an option that is repeated as NAME=VALUE, and gives a dict."""
    as_dict = partial(pairs, option=names[0], read=read)
    return repeated(*names, metavar="NAME=VALUE", help=help, read=as_dict)


def split_commas(texts: Iterable[str]) -> list[str] | None:
    return [part.strip() for text in texts for part in text.split(",") if part.strip()] or None


def text_or_file(text: str) -> str:
    """Read the file that "@FILE" names."""
    return read_text(Path(text[1:]).expanduser()) if text.startswith("@") else text


def amount(text: str, option: str) -> int:
    """Read "25000000", "25,000,000", "2.5e7" or "25M"."""
    digits = re.sub(r"[,_](?=\d{3}(\D|$))", "", text.strip().lower())
    match = re.fullmatch(r"(\d+(?:\.\d+)?(?:e\d{1,2})?) ?([kmbgt]?)", digits)
    number = float(match[1]) * _MULTIPLES[match[2]] if match else math.inf
    if number >= 2**63:
        raise InvalidInput(f"{option} takes a number such as 25000000, 25M or 1.5B, not {text!r}.")
    return round(number)


def _description(text: str) -> str:
    """A description such as "@ana's model" names no file."""
    return text_or_file(text) if re.fullmatch(r"@\S+", text) else text


def _dims(text: str) -> list[str]:
    return split_commas([text]) or []


def _unless_empty(text: str) -> str | None:
    """In CI a value comes from a variable, and one that is not set arrives as ""."""
    return text or None


def first_given(options: dict[str, Any]) -> str | None:
    return next((name for name, value in options.items() if value is not None), None)


def trace_source(source: str, device: str | None = None, **tracing: Any) -> "Traced":
    """Trace in this process, with the options of the command."""
    from catalog.client.tracing import trace_here

    with prints_to_stderr():
        return trace_here(trace_request(source, tracing), device or "cpu", note)


def _traced_if_source(context: click.Context, parameter: click.Parameter, model: str) -> Model:
    if not is_source(model):
        return model
    traits = trace_request(model, {}).spec.traits
    if traits.is_saved_model:
        raise InvalidInput(f"Loading {model} can run code. Use `catalog trace --trust` first.")
    is_measured = context.params.get("by") in _NEEDS_PROFILE
    # A model of the hub may be larger than this machine.
    needs_weights = is_measured and context.params["by"] not in ("memory", "saved_bytes")
    is_weightless = traits.prefix == "hf:" and not needs_weights
    device = context.params.get("device") or ("meta" if is_weightless else "cpu")
    is_checked = context.info_name in ("findings", "diff")
    traced = trace_source(model, device, profile=is_measured, check=is_checked)
    return traced.profile or traced.graph


def any_model(name: str) -> Argument:
    help = "name, name:3, name@alias, a saved graph's .json path, or a source to trace now."
    return Argument([name], help=help, callback=_traced_if_source)


MODEL = any_model("model")
STORED = Argument(["model"], help="name, name:3 or name@alias.")
JSON = flag("--json", help="Print the HTTP response body.")
DESCRIPTION = option("--description", read=_description, help="Markdown, or @FILE to read it.")
TEAM = option("--team", read=_unless_empty, help="The model's team.")
UNITS = [
    option("--depth", "-d", type=int, help="Answer with modules this many levels below the root."),
    repeated(
        *("--type", "--types", "-t", "types"),
        read=split_commas,
        help="Use the outermost modules of these classes as nodes.",
    ),
]
BY = choice("--by", among=["module", "call"], help="Make each module a unit, or each call.")

# How to build a model and call it.
CALLING = [
    repeated("--input", "-i", "inputs", metavar="SPEC", help="[name=]1x3x224x224[:dtype]."),
    named_values("--arg", "-a", "arguments", help="An argument of the constructor or factory."),
    option("--method", help="The method to call, in place of forward."),
]
TRUST = switch("--trust", help="Load a saved model, which can run code, without isolation.")
PRETRAINED = switch("--pretrained", help="Download a zoo model's weights.")
BUILDING = [
    *CALLING,
    option("--mode", metavar="train|eval", help="The mode to trace in."),
    PRETRAINED,
    option(
        "--weights",
        metavar="FILE",
        read=_unless_empty,
        help="A state dict or safetensors file to load into the model.",
    ),
    TRUST,
]
NO_BACKWARD = switch("--no-backward", "backward", value=False, help="Leave out the backward graph.")
AUTOCAST = option("--autocast", metavar="bfloat16|float16", help="Profile in mixed precision.")
CHECKPOINTING = switch("--checkpointing", help="For hf:, recompute activations in training.")
HF = [
    option("--dtype", metavar="float32|bfloat16|float16", help="For hf:, the weights' type."),
    option("--lora", metavar="RANK", type=int, help="For hf:, add LoRA to every linear layer."),
    option("--quantize", metavar="int8|int4", help="For hf:, quantize the linear layers."),
]
DIMS = [
    named_values("--batch-dims", read=_dims, help="An input's batch dimension: src=1."),
    named_values("--length-dims", read=_dims, help="Its length: src=0, or mask=0,1."),
]
CHECKS = [
    switch("--no-check", "check", value=False, help="Leave out the experiments that find leaks."),
    option("--causal/--not-causal", default=None, help="Whether no position may see a later one."),
    *DIMS,
]
PROFILE = switch("--profile", help="Measure memory and time too.")
TRACING = [*BUILDING, NO_BACKWARD, PROFILE, AUTOCAST, *HF, CHECKPOINTING, *CHECKS]
LOCAL_DEVICE = option("--device", help="cpu (the default), cuda:N, or meta for no weights.")

# Which worker takes a job, and how long to wait for it.
TIMEOUT = option("--timeout", type=click.FloatRange(min=0), help="Seconds to wait for a job.")
JOB = [
    option("--device", help="auto (the default), cpu, cuda, cuda:N, or meta for no weights."),
    option("--queue", help="A named queue of workers."),
    TIMEOUT,
]
NO_WAIT = flag("--no-wait", help="Return once it is accepted.")

# What the registry records.
DETAILS = [
    option("--name", help="The model's name. By default, the source's last part."),
    DESCRIPTION,
    repeated("--tag", "tags", read=split_commas, help="A tag. Repeat it for more."),
    option("--owner", read=_unless_empty, help="The model's owner."),
    TEAM,
    option("--git-commit", read=_unless_empty, help="The commit that holds the code."),
    option("--weights-uri", read=_unless_empty, help="Where the weights are kept."),
    option("--parent", read=_unless_empty, help="The version that this one was derived from."),
    option(
        "--idempotency-key",
        read=_unless_empty,
        help="Run again with the same key, and no second version is made.",
    ),
]
