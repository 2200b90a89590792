"""`catalog.profile`."""

import warnings
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any

import msgspec
import torch
from torch import nn

from catalog.errors import InvalidInput
from catalog.graph.graph import Graph
from catalog.graph.profiles.document import FORMAT, VERSION, ProfileDocument
from catalog.graph.profiles.profile import Profile
from catalog.graph.profiles.timelines import block_bytes
from catalog.profiling.inputs import Arguments, Dims, ExampleInputs
from catalog.profiling.memory import PassMemory, measure_memory
from catalog.profiling.subject import Subject, eagerly, layer_by_layer, reason_of
from catalog.profiling.timing import measure_peak, time_pass
from catalog.tracer.api import trace
from catalog.tracer.containers import labelled_tensors, replace_tensors
from catalog.tracer.restore.rng import same_random_state
from catalog.tracer.roots import holder_of, unwrapped

_AUTOCAST = {"bfloat16": torch.bfloat16, "float16": torch.float16}


def profile(
    model: Any,
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    timing: bool = True,
    autocast: torch.dtype | str | None = None,
    method: str | Callable[..., Any] = "forward",
    batch_dims: Dims | None = None,
    length_dims: Dims | None = None,
) -> Profile:
    """Trace `model`, and measure its memory and time on its device, leaving it as it was.

    `model`, `args`, `kwargs` and `method` are as for `trace`.
    Memory is worked out on fake tensors, for any batch and length, so it needs no weights.
    `timing=False` leaves out the real runs that are timed. `autocast` is bfloat16 or float16.
    The batch is the first dimension of the inputs, and the length the second of token inputs,
    unless `batch_dims` and `length_dims` name others, as in `{"src": 1}`.
    """
    dtype = _autocast_dtype(autocast)
    try:
        graph = trace(model, args, kwargs, method=method)
    except RuntimeError:
        if dtype is None:
            raise
        # Its inputs may suit only autocast. Otherwise the graph is the same with and without it.
        with torch.autocast(_device(_root(model)[0], args).type, dtype):
            graph = trace(model, args, kwargs, method=method)
    return profile_traced(
        graph,
        model,
        (args if type(args) is tuple else (args,), dict(kwargs or {})),
        timing=timing,
        autocast=dtype,
        method=method,
        batch_dims=batch_dims,
        length_dims=length_dims,
    )


def profile_traced(
    graph: Graph,
    model: Any,
    arguments: Arguments,
    *,
    timing: bool = True,
    autocast: torch.dtype | str | None = None,
    method: str | Callable[..., Any] = "forward",
    batch_dims: Dims | None = None,
    length_dims: Dims | None = None,
) -> Profile:
    """Profile a model whose graph for these arguments is at hand."""
    root, moves_to = _root(model)
    function = _function(root if isinstance(model, nn.Module) else model, method)
    if moves_to is not None:
        arguments = replace_tensors(arguments, lambda tensor: tensor.to(moves_to))
    subject = Subject(
        root,
        function,
        ExampleInputs(
            arguments, root.forward if function is root else function, batch_dims, length_dims
        ),
        graph.document,
        _autocast_dtype(autocast),
        _device(root, arguments),
        has_weights=not any(parameter.is_meta for parameter in root.parameters()),
    )
    with (
        same_random_state as draws,
        # Watching each draw would distort the times, so all count as the model's.
        draws.own_draw() if draws else nullcontext(),
        torch.inference_mode(False),
        eagerly(),
        warnings.catch_warnings(),
    ):
        # The trace has shown the model's own warnings once.
        warnings.simplefilter("ignore")
        with layer_by_layer():
            passes = [measure_memory(subject, train=train) for train in (False, True)]
        document = _document(subject, graph, *passes)
        if timing and subject.has_weights:
            _add_real_runs(subject, document, *passes)
    return Profile(document, graph)


def _document(
    subject: Subject, graph: Graph, inference: PassMemory, training: PassMemory
) -> ProfileDocument:
    on_gpu = subject.device.type == "cuda"
    device: Any = subject.device.type if subject.has_weights else "meta"
    notes = [*subject.inputs.notes(), *inference.notes, *training.notes]
    return ProfileDocument(
        FORMAT,
        VERSION,
        graph=msgspec.Raw(graph.to_json().encode()),
        device=device,
        device_name=torch.cuda.get_device_name(subject.device) if on_gpu else device,
        torch_version=str(torch.__version__),
        threads=torch.get_num_threads(),
        example=subject.inputs.size,
        inference=inference.figures,
        training=training.figures,
        optimizers=training.optimizers,
        autocast=str(subject.autocast).removeprefix("torch.") if subject.autocast else None,
        notes=list(dict.fromkeys(notes)),
    )


def _add_real_runs(
    subject: Subject, document: ProfileDocument, inference: PassMemory, training: PassMemory
) -> None:
    def add_peak(memory: PassMemory) -> None:
        figures = memory.figures
        if memory.setup and figures.timeline and figures.size:
            held = sum(block_bytes(figures.timeline, figures.size)[:2])
            figures.measured_bytes = measure_peak(subject, memory.setup, figures.size, held)

    document.forward = time_pass(subject, backwards=False)
    add_peak(inference)
    if training.setup is not None:
        try:
            document.backward = time_pass(subject, backwards=True)
            add_peak(training)
        except RuntimeError as error:  # Most often, the step does not fit on the device.
            document.notes.append(f"A real training step failed ({reason_of(error)}).")


def _root(model: Any) -> tuple[nn.Module, torch.device | None]:
    return unwrapped(model) if isinstance(model, nn.Module) else (holder_of(model), None)


def _function(owner: Any, method: str | Callable[..., Any]) -> Any:
    """Return what `trace` has run."""
    if callable(method):
        return method
    return owner if method == "forward" and callable(owner) else getattr(owner, method)


def _device(model: nn.Module, arguments: Any) -> torch.device:
    tensors: list[torch.Tensor] = [*model.parameters()]
    tensors = tensors or [tensor for _, tensor in labelled_tensors(arguments)]
    devices = {tensor.device for tensor in tensors if not tensor.is_meta} or {torch.device("cpu")}
    if len(devices) > 1 or not {device.type for device in devices} <= {"cpu", "cuda"}:
        raise InvalidInput(
            f"The model is on {' and '.join(sorted(map(str, devices)))}. A profile is for the CPU "
            "or one CUDA GPU: move the model there, or to the meta device."
        )
    return devices.pop()


def _autocast_dtype(autocast: torch.dtype | str | None) -> torch.dtype | None:
    name = str(autocast).removeprefix("torch.")
    if autocast is not None and name not in _AUTOCAST:
        raise InvalidInput(f"autocast must be bfloat16, float16 or None, not {autocast!r}.")
    return _AUTOCAST.get(name)
