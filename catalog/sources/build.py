"""Builds the model that a request names, and traces it."""

import random
import sys
import textwrap
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from pydantic import BaseModel
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from catalog.comparison import ComparedValues, compare_values, float_dtype, sketched
from catalog.errors import CatalogError, InvalidInput, TraceError, unknown
from catalog.graph.graph import Graph
from catalog.graph.profiles.profile import Profile
from catalog.profiling.api import Profiler
from catalog.sources import factories, hf_models, mlflow_models, saved_models, zoos
from catalog.sources.example import Example, bind, describe, materialize
from catalog.sources.input_specs import Inputs, format_inputs, parse_inputs
from catalog.sources.request import TraceRequest
from catalog.sources.spec import SourceSpec
from catalog.sources.usage import as_used
from catalog.sources.weights import load_weights, read_checkpoint
from catalog.tracer.api import trace
from catalog.tracer.containers import replace_tensors
from catalog.tracer.weightless import Weightless

_MACHINERY = (Path(torch.__file__).parent, Path(__file__).parents[1])
_MOST_FRAMES = 12
_MOST_CHARACTERS = 4000

_DRAWS = {torch.ops.aten.normal_.default, torch.ops.aten.uniform_.default}
# A prime, so that the rows of a weight do not repeat.
_PERIOD = 16381

_META = torch.device("meta")
# By the keys of KINDS. Each takes the request and the folder of its upload, does the imports and
# downloads, and yields the function that builds the model.
_LOADERS = {
    "torchvision": zoos.open_torchvision,
    "timm": zoos.open_timm,
    "hf-folder": hf_models.open_hf,
    "hf": hf_models.open_hf,
    "mlflow-folder": mlflow_models.open_mlflow,
    "mlflow": mlflow_models.open_mlflow,
    "model-file": saved_models.open_model_file,
    "file": factories.open_factory,
    "module": factories.open_factory,
}


class Provenance(BaseModel):
    """How a graph was traced, which belongs to its version and not to the graph."""

    inputs: list[str]
    device: str
    libraries: dict[str, str]
    revision: str | None


class Traced(NamedTuple):
    graph: Graph
    facts: Provenance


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
) -> tuple[Profile, Provenance]:
    """Trace as `trace_source` does, and then profile the same model. The profile has the graph."""
    with profiler_of(request, device, folder=folder, on_stage=on_stage) as (profiler, facts):
        return profiler.profile(), facts


@contextmanager
def profiler_of(
    request: TraceRequest,
    device: str,
    *,
    folder: Path | None = None,
    on_stage: Callable[[str], None] = lambda stage: None,
) -> Iterator[tuple[Profiler, Provenance]]:
    """Build and trace the model, and yield what measures it as it is used."""
    with _traced(request, device, folder, on_stage) as ((graph, facts), example, (args, kwargs)):
        on_stage("profiling")
        with explained("Profiling the model"):
            profiler = Profiler(
                graph,
                example.model,
                (args, kwargs),
                method=request.method,
                autocast=request.autocast,
                as_used=partial(as_used, example, request),
            )
            yield profiler, facts


@contextmanager
def _traced(
    request: TraceRequest, device: str, folder: Path | None, on_stage: Callable[[str], None]
) -> Iterator[tuple[Traced, Example, Inputs]]:
    on_stage("building")
    with _prepared(request, device, folder) as (example, (args, kwargs)):
        model = example.model
        inputs = format_inputs(Inputs(describe(args), describe(kwargs)))
        on_stage("tracing")
        shown = textwrap.shorten(", ".join(inputs), 300) or "no input"
        with explained(f"Running the model on {shown}"):
            graph = trace(
                model,
                args,
                kwargs,
                backward=request.backward,
                method=request.method,
                batch_dims=request.batch_dims,
                length_dims=request.length_dims,
                causal=request.causal,
                check=request.check,
                on_check=lambda: on_stage("checking"),
            )
        facts = Provenance(inputs=inputs, revision=example.revision, **(graph.traced_with or {}))
        if example.annotate:
            example.annotate(graph.document)
            graph = Graph(graph.document)
        yield Traced(graph, facts), example, Inputs(args, kwargs)


def compare_sources(a: TraceRequest, b: TraceRequest, device: str = "cpu") -> ComparedValues:
    """Run both models on the inputs of the first."""
    # One after the other, since two projects may have modules of the same name.
    with prepared(a, device) as (first, (args, kwargs)), explained(f"Running {a.source}"):
        before = sketched(first, args, kwargs, a.method, None)
    with prepared(b, device) as (second, _), explained(f"Running {b.source}"):
        if not (b.spec.traits.runs_code or b.weights or b.pretrained):
            # Its weights are random, so it may as well have the first model's.
            own = {name: weight.shape for name, weight in second.state_dict().items()}
            shared = {k: v for k, v in first.state_dict().items() if own.get(k) == v.shape}
            second.load_state_dict(shared, strict=False)
        dtype = None if float_dtype(first) == float_dtype(second) else float_dtype(second)
        after = sketched(second, args, kwargs, b.method, dtype)
    return compare_values(before, after)


def weight_bytes(request: TraceRequest, folder: Path | None = None) -> int | None:
    """The memory that a zoo model's weights will take, or None where that would run code."""
    spec = request.spec
    if spec.traits.runs_code:
        return None
    if spec.kind == "torchvision" and not request.arguments:
        return zoos.torchvision_bytes(spec.location)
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
            example.quantize()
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
            f"{'Loading' if spec.traits.is_saved_model else 'Importing'} {spec.location}",
            spec.location,
        ):
            load = stack.enter_context(_LOADERS[spec.kind](request, folder))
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


@contextmanager
def seeded(device: torch.device) -> Iterator[None]:
    """Seed Python, NumPy and torch, and put their states back afterwards."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    gpus = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(gpus):
        random.seed(0)
        np.random.seed(0)
        torch.default_generator.manual_seed(0)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(0)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)


class RepeatedDraws(TorchDispatchMode):
    """Fills a large weight with one short random run, repeated.

    Drawing numbers is most of the time that a zoo model takes to build, and a trace needs only
    values of the right scale.
    """

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func not in _DRAWS or args[0].numel() < 2 * _PERIOD or not args[0].is_contiguous():
            return func(*args, **kwargs)
        flat = args[0].view(-1)
        run = func(flat.new_empty(_PERIOD), *args[1:], **kwargs)
        rest = len(flat) % _PERIOD
        flat[:rest] = run[:rest]
        flat[rest:].view(-1, _PERIOD).copy_(run)
        return args[0]


@contextmanager
def explained(doing: str, location: str = "") -> Iterator[None]:
    """Turn an error of the model's code into a TraceError that shows only that code's frames.

    The original stays as `__cause__`, for a caller that falls back when memory runs out.
    Files are named from the working folder. A failed import has left that folder already, so there
    `location`, the imported file's path in its project, shows where the project is.
    """
    try:
        yield
    except CatalogError:
        raise
    except (Exception, SystemExit) as error:
        raise TraceError(_message(doing, error, location)) from error


def _message(doing: str, error: BaseException, location: str) -> str:
    summary = "".join(traceback.format_exception_only(error)).strip()
    stack = traceback.extract_tb(error.__traceback__)
    unparsed = error.filename if isinstance(error, SyntaxError) else None
    files = [*(frame.filename for frame in stack), unparsed or ""]
    homes = (file.removesuffix(location) for file in files if file.endswith(f"/{location}"))
    project = Path(next(homes, Path.cwd()))
    if unparsed:
        summary = summary.replace(unparsed, _short(unparsed, project))
    frames = [
        (_short(frame.filename, project), frame.lineno or 0, frame.name, frame.line)
        for frame in stack
        if _is_users(frame.filename)
    ]
    lines = [f"{doing} failed:", *traceback.format_list(frames[-_MOST_FRAMES:])]
    lines += [summary[:_MOST_CHARACTERS], _advice(error)]
    return "\n".join(line.rstrip("\n") for line in lines if line)


def _is_users(file: str) -> bool:
    is_python = file.startswith("<frozen") or file.endswith(
        ("importlib/__init__.py", "contextlib.py")
    )
    return not is_python and not any(map(Path(file).is_relative_to, _MACHINERY))


def _short(file: str, project: Path) -> str:
    is_installed = "site-packages" in Path(file).parts or Path(file).is_relative_to(sys.base_prefix)
    if Path(file).is_relative_to(project) and not is_installed:
        return Path(file).relative_to(project).as_posix()
    roots = [Path(root).resolve() for root in sys.path]
    inside = [Path(file).relative_to(root) for root in roots if Path(file).is_relative_to(root)]
    return min(inside, key=lambda path: len(path.parts), default=Path(Path(file).name)).as_posix()


def _advice(error: BaseException) -> str:
    if isinstance(error, SystemExit):
        return 'The code called exit. Keep a script\'s own work under `if __name__ == "__main__":`.'
    if "for argument #1 'indices'" in str(error):
        return "An input that holds indices needs its dtype, as in 1x16:int64."
    if "more than 1 value per channel when training" in str(error):
        return "The model is in train mode. Use eval mode, or a batch of 2."
    if 'missing the required "forward"' in str(error):
        return "Name the method to call with --method, or use catalog.record."
    if "attempted relative import" in str(error):
        return "Name the file as part of its package: FOLDER:package.module:factory."
    return ""
