"""`catalog.profile`."""

import math
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

import msgspec
import torch
from torch import nn

from catalog.errors import InvalidInput, TraceError
from catalog.graph.graph import Graph
from catalog.graph.profiles.document import FORMAT, VERSION, ProfileDocument, Size
from catalog.graph.profiles.memory import no_dimension
from catalog.graph.profiles.profile import Profile
from catalog.profiling import _torch
from catalog.profiling.inputs import Arguments, Call, ExampleInputs
from catalog.profiling.memory import PassMemory, measure_memory, weights_of
from catalog.profiling.model import ProfiledModel, eagerly, reason_of
from catalog.profiling.timing import measure_peak, time_pass
from catalog.tracer.api import Dims, trace
from catalog.tracer.containers import labelled_tensors, replace_tensors
from catalog.tracer.restore.rng import same_random_state
from catalog.tracer.roots import function_to_run, root_of

# Takes the traced call and whether the pass trains, and returns the call that users make then. It
# raises a TraceError for a pass that cannot be known.
AsUsed = Callable[[Call, bool], Call]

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

    `model`, `args`, `kwargs`, `method`, `batch_dims` and `length_dims` are as for `trace`.
    Memory is measured at a ladder of sizes, on tensors that take none, so it needs no weights.
    `timing=False` leaves out the real runs that are timed. `autocast` is bfloat16 or float16.
    """
    dtype = _autocast_dtype(autocast)

    def traced() -> Graph:
        return trace(
            model, args, kwargs, method=method, batch_dims=batch_dims, length_dims=length_dims
        )

    try:
        graph = traced()
    except RuntimeError:
        if dtype is None:
            raise
        # Its inputs may suit only autocast. Otherwise the graph is the same with and without it.
        with torch.autocast(_device(root_of(model)[0], args).type, dtype):
            graph = traced()
    arguments = (args if type(args) is tuple else (args,), dict(kwargs or {}))
    return Profiler(graph, model, arguments, method=method, autocast=dtype).profile(timing=timing)


class Profiler:
    """Measures a model whose graph for these arguments is at hand."""

    def __init__(
        self,
        graph: Graph,
        model: Any,
        arguments: Arguments,
        *,
        method: str | Callable[..., Any] = "forward",
        autocast: torch.dtype | str | None = None,
        as_used: AsUsed | None = None,
    ) -> None:
        root, moves_to = root_of(model)
        owner = root if isinstance(model, nn.Module) else model
        signature = function_to_run(owner, method)
        if moves_to is not None:
            arguments = replace_tensors(arguments, lambda tensor: tensor.to(moves_to))
        axes, tensors = graph.structure.axes, graph.structure.tensors
        batch_dims, length_dims = (
            {tensors[name].label or "": dims for name, dims in found.items()}
            for found in (axes.batch_dims, axes.length_dims)
        )
        self._graph, self._as_used = graph, as_used
        self._signature = signature
        self._profiled = ProfiledModel(
            root,
            root if method == "forward" and owner is root else signature,
            ExampleInputs(Call(*arguments, batch_dims, length_dims), self._signature),
            graph.document,
            _autocast_dtype(autocast),
            _device(root, arguments),
            has_weights=not any(parameter.is_meta for parameter in root.parameters()),
        )

    def profile(self, *, timing: bool = True) -> Profile:
        """Climb the ladders of both passes and, given weights, time them."""
        with _undisturbed():
            passes = [self._measure(train) for train in (False, True)]
            for memory in passes:
                if memory.ladder:
                    memory.ladder.climb()
            document = self._document(*passes)
            if timing and self._profiled.has_weights:
                self._add_real_runs(document, *passes)
        return Profile(document, self._graph)

    def at(self, size: Size, train: bool, next_batch: Callable[[Profile], int | None]) -> Profile:
        """Run one pass at one size, and then at each batch that `next_batch` asks for."""

        def as_profile() -> Profile:
            skipped = PassMemory(failure="it was not asked for")
            passes = (skipped, memory) if train else (memory, skipped)
            return Profile(self._document(*passes), self._graph)

        with _undisturbed():
            memory = self._measure(train, None if size == Size() else size)
            if memory.ladder is None:
                raise TraceError(f"The model cannot be run at {size}: {memory.failure}.")
            while batch := next_batch(found := as_profile()):
                memory.ladder.try_batch(batch)
        return found

    def _measure(self, train: bool, size: Size | None = None) -> PassMemory:
        inputs = self._profiled.inputs
        try:
            if self._as_used:
                inputs = ExampleInputs(self._as_used(inputs.call, train), self._signature)
            if train and any(map(_torch.stays_unsharded, self._profiled.sharded)):
                raise TraceError("only fully_shard's default reshard_after_forward can be counted")
        except TraceError as error:
            return PassMemory(failure=reason_of(error))
        if size is not None:
            if size.batch and not inputs.size.batch:
                raise no_dimension("batch", inputs.why_no_batch())
            if size.length and not inputs.size.length:
                raise no_dimension("length", None)
            size = Size(size.batch or inputs.size.batch, size.length or inputs.size.length)
        return measure_memory(self._profiled, inputs, train, size)

    def _document(self, inference: PassMemory, training: PassMemory) -> ProfileDocument:
        profiled = self._profiled
        on_gpu = profiled.device.type == "cuda"
        device: Any = profiled.device.type if profiled.has_weights else "meta"
        document = ProfileDocument(
            format=FORMAT,
            version=VERSION,
            graph=msgspec.Raw(self._graph.to_json().encode()),
            device=device,
            device_name=torch.cuda.get_device_name(profiled.device) if on_gpu else device,
            torch_version=str(torch.__version__),
            threads=torch.get_num_threads(),
            example=profiled.inputs.size,
            inference=inference.figures(),
            training=training.figures(),
            weights=weights_of(profiled, training),
            gpus=max(map(_shards, profiled.model.parameters()), default=1)
            if profiled.sharded
            else 1,
            autocast=str(profiled.autocast).removeprefix("torch.") if profiled.autocast else None,
            notes=list(dict.fromkeys([*inference.notes, *training.notes])),
        )
        if any(map(_torch.casts_parameters, profiled.sharded)):
            document.inference.is_upper_bound = document.training.is_upper_bound = True
            document.notes.append("It is counted in its weights' dtype, and not in `param_dtype`.")
        return document

    def _add_real_runs(
        self, document: ProfileDocument, inference: PassMemory, training: PassMemory
    ) -> None:
        """A run that fails, most often for want of memory, leaves only its own figures unknown."""
        profiled = self._profiled
        try:
            document.forward = time_pass(profiled, backwards=False)
            document.inference.measured_bytes = measure_peak(profiled, inference)
            if training.setup is not None:
                document.backward = time_pass(profiled, backwards=True)
                document.training.measured_bytes = measure_peak(profiled, training)
        except (RuntimeError, MemoryError, TraceError) as error:
            what = "training step" if document.forward else "forward pass"
            document.notes.append(f"A real {what} could not be timed: {reason_of(error)}.")


@contextmanager
def _undisturbed() -> Iterator[None]:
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
        yield


def _shards(parameter: Any) -> int:
    """Return over how many GPUs a parameter of a sharded model is spread."""
    placements = enumerate(getattr(parameter, "placements", ()))
    return math.prod(parameter.device_mesh.size(at) for at, p in placements if p.is_shard())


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
