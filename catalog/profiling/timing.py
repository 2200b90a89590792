"""Times each op with torch's profiler, which adds a microsecond or two and no Python to an op.

On a GPU an op's time is that of its kernels, so it leaves out the waits between them.
"""

import os
import statistics
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

import torch
from torch.autograd import DeviceType
from torch.profiler import ProfilerActivity

from catalog.errors import TraceError
from catalog.graph.profiles.document import Quartiles, Time, Timing
from catalog.profiling import _torch
from catalog.profiling.allocations import OpLocation, OpMatcher
from catalog.profiling.memory import PassMemory, no_collection
from catalog.profiling.model import ProfiledModel, gradients_only_on
from catalog.settings.sources import ProfileSettings

_MODULE = "catalog.module."
_NODE = "autograd::engine::evaluate_function"
_FEWEST_RUNS = 3


def time_pass(profiled: ProfiledModel, *, backwards: bool) -> Timing:
    """Time the forward or the backward pass, in turn with and without the profiler."""
    settings = ProfileSettings.load()
    calls: dict[int, int] = {}
    _run(profiled, backwards, calls)
    deadline = time.monotonic() + settings.profile_pass_seconds
    uses_threads = set(calls.values()) - {threading.get_ident()}
    threads = _torch.on_all_threads() if uses_threads else None
    unwatched: list[float] = []
    runs: list[Counter[OpLocation]] = []
    while len(runs) < _FEWEST_RUNS or (
        len(runs) < settings.profile_runs and time.monotonic() < deadline
    ):
        calls.clear()
        unwatched.append(_run(profiled, backwards))
        with _profiler(profiled, experimental_config=threads) as profiler, _layer_by_layer():
            _run(profiled, backwards, calls)
        reader = _EventReader(profiled, profiler.events())
        runs.append(reader.backward() if backwards else reader.forward)
        if not calls.keys() <= reader.modules_seen:
            raise TraceError("some modules run on a thread that torch's profiler does not follow")
        if not runs[-1].total():
            raise TraceError("torch's profiler recorded no time, as when CUPTI fails to start")
    locations = dict.fromkeys(location for run in runs for location in run)
    times = [Time(*at, _quartiles([run[at] / 1e6 for run in runs])) for at in locations]
    return Timing(len(runs), times, _quartiles(unwatched))


def measure_peak(profiled: ProfiledModel, memory: PassMemory) -> int | None:
    """Return the allocator's peak in a real pass, with the weights and the inputs."""
    if memory.setup is None or memory.ladder is None or profiled.sharded:
        return None
    device, setup, example = profiled.device, memory.setup, memory.ladder.example
    held_bytes = sum(block.bytes for block in example.blocks if not block.kernel)
    arguments = setup.inputs.at(example.size)
    with (
        no_collection(),
        profiled.with_real_weights() as weights,
        torch.set_grad_enabled(setup.backward),
    ):
        profiled.set_mode(setup.training)

        def run() -> None:
            if setup.backward:
                loss = profiled.loss(arguments)
                with gradients_only_on(weights.values(), loss):
                    loss.backward()
            else:
                profiled.forward(arguments)

        if device.type == "cuda":
            torch.cuda.reset_peak_memory_stats(device)
            before = torch.cuda.memory_allocated(device)
            run()
            return held_bytes + torch.cuda.max_memory_allocated(device) - before
        with _profiler(profiled, profile_memory=True) as profiler:
            run()
    return held_bytes + max(accumulate(_torch.cpu_allocations(profiler), initial=0))


def _run(profiled: ProfiledModel, backwards: bool, calls: dict[int, int] | None = None) -> float:
    """Return the pass's seconds by the clock. With `calls`, label modules and note threads."""

    def labelled(position: int, forward: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if calls is not None:
            calls[position] = threading.get_ident()
        with _module_range(position):
            return forward(*args, **kwargs)

    arguments = profiled.inputs.at(profiled.inputs.size)
    # In eval mode a forward pass is timed as it is served, with no gradients.
    with (
        profiled.with_real_weights() as weights,
        torch.set_grad_enabled(backwards or profiled.model.training),
    ):
        if calls is not None:
            profiled.wrap_forwards(labelled)
        run: Callable[..., Any] = profiled.loss if backwards else profiled.forward
        start = _clock(profiled.device)
        with _module_range(0):
            result = run(arguments)
        if not backwards:
            return _clock(profiled.device) - start
        with gradients_only_on(weights.values(), result):
            start = _clock(profiled.device)
            result.backward()
            return _clock(profiled.device) - start


def _clock(device: torch.device) -> float:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()


@contextmanager
def _layer_by_layer() -> Iterator[None]:
    """In inference, `nn.Transformer`'s layers would each be one op, with their parts unseen."""
    was_enabled = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        yield
    finally:
        torch.backends.mha.set_fastpath_enabled(was_enabled)


def _module_range(position: int) -> Any:
    return _torch.profiler_range(f"{_MODULE}{position}")


def _profiler(profiled: ProfiledModel, **options: Any) -> torch.profiler.profile:
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # Or it prints two lines for each run.
    on_gpu = [ProfilerActivity.CUDA] if profiled.device.type == "cuda" else []
    return torch.profiler.profile(activities=[ProfilerActivity.CPU, *on_gpu], **options)


class _EventReader:
    """Adds up the microseconds of one run's events by location."""

    def __init__(self, profiled: ProfiledModel, events: list[Any]) -> None:
        self.forward: Counter[OpLocation] = Counter()
        self._on_gpu = profiled.device.type == "cuda"
        self._matcher = OpMatcher(profiled.op_table)
        # By thread and sequence number.
        self._nodes: dict[tuple[int, int], OpLocation] = {}
        # When each module ran on the model's own thread, outermost first.
        self._ranges: list[tuple[Any, OpLocation]] = []
        events = [event for event in events if event.device_type == DeviceType.CPU]
        self._backward = [event for event in events if event.name.startswith(_NODE)]
        labels = [event for event in events if event.name.startswith(_MODULE)]
        self.modules_seen = {int(event.name.removeprefix(_MODULE)) for event in labels}
        for whole in (event for event in labels if event.name == f"{_MODULE}0"):
            self._read(whole, 0)
            own = list(self._ranges)
            for event in labels:
                is_beside = event.thread != whole.thread and _overlap(event, whole)
                if is_beside and not _is_inside(event, _MODULE):
                    self._read_thread(event, own)

    def backward(self) -> Counter[OpLocation]:
        found: Counter[OpLocation] = Counter()
        location = OpLocation(0, None)
        for event in self._backward:
            if not _is_inside(event, _NODE):
                # A node that stores a gradient has no number, and follows the one that made it.
                for shown in (*event.cpu_children, event):
                    location = self._nodes.get((shown.fwd_thread, shown.sequence_nr), location)
                found[location] += self._total(event)
        return found

    def _read(self, event: Any, module: int) -> None:
        """Take an op whole. Look inside a module, label or custom function, and keep the rest."""
        is_op = "::" in event.name and not event.is_user_annotation
        if is_op and not self._calls_modules(event):
            location = OpLocation(module, self._match(event, module))
            self.forward[location] += self._total(event)
            self._note_nodes(event, location)
            return
        if event.name.startswith(_MODULE):
            module = int(event.name.removeprefix(_MODULE))
        location = OpLocation(module, None)
        self._ranges.append((event, location))
        self.forward[location] += max(
            0, self._total(event) - sum(map(self._total, event.cpu_children))
        )
        for child in event.cpu_children:
            self._read(child, module)
        if event.sequence_nr >= 0:
            self._nodes[event.thread, event.sequence_nr] = location

    def _read_thread(self, event: Any, own: list[tuple[Any, OpLocation]]) -> None:
        """Read a module's call on another thread, and take that time from the one that waited."""
        self._read(event, 0)
        if not self._on_gpu:
            waited, location = next(pair for pair in reversed(own) if _overlap(event, pair[0]))
            self.forward[location] = max(0, self.forward[location] - _overlap(event, waited))

    def _calls_modules(self, event: Any) -> bool:
        children = event.cpu_children
        return any(c.name.startswith(_MODULE) or self._calls_modules(c) for c in children)

    def _match(self, event: Any, module: int) -> int | None:
        """An event such as `linear` holds the kernels that the graph names: `t`, `addmm`."""
        op = self._matcher.match(module, event.name)
        if op is not None:
            return op
        inner = [self._match(child, module) for child in event.cpu_children]
        return next((op for op in reversed(inner) if op is not None), None)

    def _note_nodes(self, event: Any, location: OpLocation) -> None:
        # Each op shows the number of the next node, so the last to show one is its maker.
        if event.sequence_nr >= 0:
            self._nodes[event.thread, event.sequence_nr] = location
        for child in event.cpu_children:
            self._note_nodes(child, location)

    def _total(self, event: Any) -> Any:
        return event.device_time_total if self._on_gpu else event.cpu_time_total


def _overlap(a: Any, b: Any) -> Any:
    first, second = a.time_range, b.time_range
    return max(0, min(first.end, second.end) - max(first.start, second.start))


def _is_inside(event: Any, prefix: str) -> bool:
    parent = event.cpu_parent
    return parent is not None and (parent.name.startswith(prefix) or _is_inside(parent, prefix))


def _quartiles(samples: list[float]) -> Quartiles:
    low, median, high = sorted(statistics.quantiles(samples, n=4, method="inclusive"))
    return round(low, 9), round(median, 9), round(high, 9)
