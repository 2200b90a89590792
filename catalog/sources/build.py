"""Builds the model that a request names, and traces it."""

import textwrap
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import nn

from catalog.errors import InvalidInput, unknown
from catalog.graph.graph import Graph
from catalog.graph.profiles.profile import Profile
from catalog.sources.example import Example, bind, describe, materialize
from catalog.sources.failures import explained
from catalog.sources.input_specs import Inputs, format_inputs, parse_inputs
from catalog.sources.request import Facts, TraceRequest
from catalog.sources.seeding import RepeatedDraws, seeded
from catalog.sources.spec import SourceSpec
from catalog.sources.weights import load_weights, read_checkpoint
from catalog.tracer.api import trace
from catalog.tracer.containers import replace_tensors
from catalog.tracer.weightless import Weightless

_META = torch.device("meta")


class Traced(NamedTuple):
    graph: Graph
    facts: Facts


def trace_source(
    request: TraceRequest,
    device: str = "cpu",
    *,
    folder: Path | None = None,
    on_stage: Callable[[str], None] = lambda stage: None,
) -> Traced:
    """Trace on `device`, or without weights if that is "meta".

    `folder` holds the unpacked upload or the fetched `hf:` config, where there is one.
    """
    with _traced(request, device, folder, on_stage) as (traced, _, _):
        return traced


def profile_source(
    request: TraceRequest,
    device: str = "cpu",
    *,
    folder: Path | None = None,
    on_stage: Callable[[str], None] = lambda stage: None,
) -> tuple[Profile, Facts]:
    """Trace as `trace_source` does, and then profile the same model. The profile has the graph."""
    from catalog.profiling.api import profile_traced

    with _traced(request, device, folder, on_stage) as ((graph, facts), model, (args, kwargs)):
        on_stage("profiling")
        with explained("Profiling the model"):
            made = profile_traced(
                graph, model, (args, kwargs), method=request.method, autocast=request.autocast
            )
    return made, facts


@contextmanager
def _traced(
    request: TraceRequest, device: str, folder: Path | None, on_stage: Callable[[str], None]
) -> Iterator[tuple[Traced, nn.Module, Inputs]]:
    on_stage("building")
    with _prepared(request, device, folder) as (example, (args, kwargs)):
        model = example.model
        inputs = format_inputs(Inputs(describe(args), describe(kwargs)))
        on_stage("tracing")
        shown = textwrap.shorten(", ".join(inputs), 300) or "no input"
        with explained(f"Running the model on {shown}"):
            graph = trace(model, args, kwargs, backward=request.backward, method=request.method)
        graph = _annotated(graph, example)
        facts = Facts(mode=graph.document.mode, inputs=inputs, **graph.traced_with or {})
        yield Traced(graph, facts), model, Inputs(args, kwargs)


def weight_bytes(request: TraceRequest, folder: Path | None = None) -> int | None:
    """The memory that a zoo model's weights will take, or None where that would run code."""
    spec = request.spec
    if spec.traits.runs_code:
        return None
    published = getattr(import_module(spec.traits.loader), "published_bytes", None)
    if published and not request.arguments:
        return int(published(spec.location))
    with _source(request, folder, _META) as load, seeded(_META), explained("Building the model"):
        model = _build(load, spec, _META).model
    return sum(tensor.nbytes for tensor in (*model.parameters(), *model.buffers()))


@contextmanager
def prepared(
    request: TraceRequest, device: str = "cpu", *, folder: Path | None = None
) -> Iterator[tuple[nn.Module, Inputs]]:
    """Yield the model and its inputs, ready to call, with the random state seeded."""
    with _prepared(request, device, folder) as (example, inputs):
        yield example.model, inputs


@contextmanager
def _prepared(
    request: TraceRequest, device: str, folder: Path | None
) -> Iterator[tuple[Example, Inputs]]:
    target = _device(device)
    # Read first: a project changes the working folder, and a bad file need not wait for the build.
    checkpoint = read_checkpoint(Path(request.weights).expanduser()) if request.weights else None
    with seeded(target), _source(request, folder, target) as load:
        with explained("Building the model"):
            example = _build(load, request.spec, target)
            model = example.model
            if request.weights:
                load_weights(model, checkpoint)
            if request.mode or not request.spec.traits.runs_code:
                model.train(request.mode == "train")
        # Seeded anew, so that inputs and dropout do not depend on how the weights were made.
        with seeded(target):
            with explained("Making the inputs"):
                method = _method(model, request.method)
                inputs = parse_inputs(request.inputs) if request.inputs else example.inputs()
                if request.inputs or not any(inputs):
                    inputs = bind(inputs, method)
                inputs = materialize(inputs, model)
                if target.type == "cuda" and not any(p.is_meta for p in model.parameters()):
                    model.to(target)
                    inputs = Inputs(*replace_tensors(tuple(inputs), lambda t: t.to(target)))
            yield example, inputs


def _annotated(graph: Graph, example: Example) -> Graph:
    if example.annotate is None:
        return graph
    example.annotate(graph.document)
    annotated = Graph(graph.document)
    annotated.traced_with = graph.traced_with
    return annotated


@contextmanager
def _source(
    request: TraceRequest, folder: Path | None, device: torch.device
) -> Iterator[Callable[[], Example]]:
    """Do the source's imports and downloads, and yield the function that builds its model."""
    spec = request.spec
    if request.pretrained and spec.traits.runs_code:
        raise InvalidInput("pretrained is for zoo sources. A factory loads its own weights.")
    if device == _META:
        request = request.model_copy(update={"pretrained": False})
    with ExitStack() as stack:
        with explained(
            f"{'Loading' if spec.traits.is_saved_model else 'Importing'} {spec.location}"
        ):
            loader = import_module(spec.traits.loader)
            load = stack.enter_context(loader.open_source(request, folder))
        yield load


def _build(load: Callable[[], Example], spec: SourceSpec, device: torch.device) -> Example:
    if device == _META:
        with Weightless(building=True) as weightless, warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*copying from a non-meta parameter")
            example = load()
        weightless.strip(example.model)
        return example
    with nullcontext() if spec.traits.runs_code else RepeatedDraws():
        return load()


def _device(name: str) -> torch.device:
    kind, _, index = name.partition(":")
    if name in ("cpu", "meta"):
        return torch.device(name)
    if kind != "cuda" or not (index or "0").isdecimal():
        raise InvalidInput(
            f"{name!r} is not a device. Use cpu, cuda, cuda:N, or meta for no weights."
        )
    if int(index or 0) >= torch.cuda.device_count():
        raise InvalidInput(f"torch sees no GPU {name} here. Use cpu, or meta for no weights.")
    return torch.device("cuda", int(index or 0))


def _method(model: nn.Module, name: str) -> Callable[..., Any]:
    method = getattr(model, name, None)
    if not callable(method):
        methods = [key for key in dir(type(model)) if not hasattr(nn.Module, key)]
        raise unknown(f"method of {type(model).__name__}", name, ["forward", *methods])
    return method  # type: ignore[no-any-return]
