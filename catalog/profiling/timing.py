"""Times each op with torch's profiler, which adds a microsecond or two and no Python to an op.

On a GPU an op's time is that of its kernels, so it leaves out the waits between them.
"""

import os
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

import torch
from torch.autograd import DeviceType
from torch.profiler import ProfilerActivity

from catalog.graph.profiles.document import Quartiles, Size, Time, Timing
from catalog.profiling import _torch
from catalog.profiling.places import OpMatcher, Place, wrap_forwards
from catalog.profiling.runs import Setup
from catalog.profiling.subject import Subject, gradients_only_on, layer_by_layer
from catalog.settings.sources import ProfileSettings

_MODULE = "catalog.module."
_NODE = "autograd::engine::evaluate_function"
_FEWEST_RUNS = 3


def time_pass(subject: Subject, *, backwards: bool) -> Timing:
    """Time the forward or the backward pass, in turn with and without the profiler."""
    settings = ProfileSettings.load()
    _run(subject, backwards, watched=False)
    deadline = time.monotonic() + settings.profile_pass_seconds
    unwatched: list[float] = []
    runs: list[Counter[Place]] = []
    while len(runs) < _FEWEST_RUNS or (
        len(runs) < settings.profile_runs and time.monotonic() < deadline
    ):
        unwatched.append(_run(subject, backwards, watched=False))
        with _profiler(subject) as profiler, layer_by_layer():
            _run(subject, backwards, watched=True)
        reader = _EventReader(subject, profiler.events())
        runs.append(reader.backward() if backwards else reader.forward)
    places = dict.fromkeys(place for run in runs for place in run)
    times = [Time(*place, _quartiles([run[place] / 1e6 for run in runs])) for place in places]
    return Timing(len(runs), times, _quartiles(unwatched))


def measure_peak(subject: Subject, setup: Setup, size: Size, held_bytes: int) -> int:
    """Return the allocator's peak in a real pass. `held_bytes` are the weights and the inputs."""
    device = subject.device
    arguments = subject.inputs.at(size)
    with subject.with_real_weights() as weights, torch.set_grad_enabled(setup.backward):
        subject.set_mode(setup.training)

        def run() -> None:
            if setup.backward:
                loss = subject.loss(arguments)
                with gradients_only_on(weights, loss):
                    loss.backward()
            else:
                subject.forward(arguments)

        if device.type == "cuda":
            torch.cuda.reset_peak_memory_stats(device)
            before = torch.cuda.memory_allocated(device)
            run()
            return held_bytes + torch.cuda.max_memory_allocated(device) - before
        with _profiler(subject, profile_memory=True) as profiler:
            run()
    return held_bytes + max(accumulate(_torch.cpu_allocations(profiler), initial=0))


def _run(subject: Subject, backwards: bool, *, watched: bool) -> float:
    """Return the pass's seconds by the clock."""
    arguments = subject.inputs.at(subject.inputs.size)
    # In eval mode a forward pass is timed as it is served, with no gradients.
    with (
        subject.with_real_weights() as weights,
        torch.set_grad_enabled(backwards or subject.model.training),
    ):
        if watched:
            wrap_forwards(subject.model, subject.document, _module_range)
        run: Callable[..., Any] = subject.loss if backwards else subject.forward
        with _stopwatch(subject.device) as seconds, _module_range(0):
            result = run(arguments)
        if backwards:
            with gradients_only_on(weights, result), _stopwatch(subject.device) as seconds:
                result.backward()
    return seconds[0]


@contextmanager
def _stopwatch(device: torch.device) -> Iterator[list[float]]:
    def now() -> float:
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        return time.perf_counter()

    seconds: list[float] = []
    start = now()
    yield seconds
    seconds.append(now() - start)


def _module_range(position: int) -> Any:
    return _torch.profiler_range(f"{_MODULE}{position}")


def _profiler(subject: Subject, **options: Any) -> torch.profiler.profile:
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # Or it prints two lines for each run.
    on_gpu = [ProfilerActivity.CUDA] if subject.device.type == "cuda" else []
    return torch.profiler.profile(activities=[ProfilerActivity.CPU, *on_gpu], **options)


class _EventReader:
    """Adds up the microseconds of one run's events by place."""

    def __init__(self, subject: Subject, events: list[Any]) -> None:
        self.forward: Counter[Place] = Counter()
        self._on_gpu = subject.device.type == "cuda"
        self._matcher = OpMatcher(subject.op_table)
        self._nodes: dict[int, Place] = {}
        self._roots = [
            e for e in events if e.cpu_parent is None and e.device_type == DeviceType.CPU
        ]
        for event in self._roots:
            if event.name == f"{_MODULE}0":
                self._read(event, 0)

    def backward(self) -> Counter[Place]:
        found: Counter[Place] = Counter()
        place = Place(0, None)
        for event in self._roots:
            if event.name.startswith(_NODE):
                # A node that stores a gradient has no number, and follows the one that made it.
                place = self._nodes.get(event.sequence_nr, place)
                found[place] += self._total(event)
        return found

    def _read(self, event: Any, module: int) -> None:
        """Take an op whole. Look inside a module, or a custom function, and keep the rest."""
        if "::" in event.name and not self._calls_modules(event):
            place = Place(module, self._match(event, module))
            self.forward[place] += self._total(event)
            self._note_nodes(event, place)
            return
        if event.name.startswith(_MODULE):
            module = int(event.name.removeprefix(_MODULE))
        place = Place(module, None)
        self.forward[place] += max(
            0, self._total(event) - sum(map(self._total, event.cpu_children))
        )
        for child in event.cpu_children:
            self._read(child, module)
        if event.sequence_nr >= 0:
            self._nodes[event.sequence_nr] = place

    def _calls_modules(self, event: Any) -> bool:
        return any(child.name.startswith(_MODULE) for child in event.cpu_children)

    def _match(self, event: Any, module: int) -> int | None:
        """An event such as `linear` holds the kernels that the graph names: `t`, `addmm`."""
        op = self._matcher.match(module, event.name)
        if op is not None:
            return op
        inner = [self._match(child, module) for child in event.cpu_children]
        return next((op for op in reversed(inner) if op is not None), None)

    def _note_nodes(self, event: Any, place: Place) -> None:
        # Each op shows the number of the next node, so the last to show one is its maker.
        if event.sequence_nr >= 0:
            self._nodes[event.sequence_nr] = place
        for child in event.cpu_children:
            self._note_nodes(child, place)

    def _total(self, event: Any) -> Any:
        return event.device_time_total if self._on_gpu else event.cpu_time_total


def _quartiles(samples: list[float]) -> Quartiles:
    low, median, high = sorted(statistics.quantiles(samples, n=4, method="inclusive"))
    return round(low, 9), round(median, 9), round(high, 9)
