"""One trace: the state that its threads share, and its start and end."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.instancenorm import _InstanceNorm

from catalog.errors import TraceError, unknown
from catalog.tracer.gradients import Gradients, Node
from catalog.tracer.lane import HERE, Lane
from catalog.tracer.log import Call, Leak, Step, Value
from catalog.tracer.process import following_the_model
from catalog.tracer.snapshot import Snapshot
from catalog.tracer.values import Values, physical
from catalog.tracer.wrappers import Wrappers

Keep = bool | str | Iterable[str] | None


class Result:
    """A tensor that the model gave out, as it was at that moment."""

    def __init__(self, value: Value, sources: list[Value], root: Node | None) -> None:
        self.value = value
        self.sources = sources
        self.root = root


class Session:
    def __init__(self, model: nn.Module, *, backward: bool, keep: Keep, restores: bool) -> None:
        self.model = model
        self.leaks: list[Leak] = []
        self.values = Values(self.leaks)
        self.gradients = Gradients() if backward else None
        self.wrappers = Wrappers()
        self.kept_modules = _kept_modules(model, keep)
        self.is_closed = False
        # Holds the ops that run outside every forward.
        self.outermost = Call(model, None, 0, keep is True or id(model) in self.kept_modules)
        self.lanes = [Lane(self, self.outermost, ())]
        # The inputs with their labels, where `trace` knows them.
        self.inputs: dict[Value, str] | None = None
        self.results: list[Result] = []
        # For `record`: what each outermost call returned, and what `backward()` was called on.
        self.returned: dict[Call, list[Result]] = {}
        self.losses: list[Result] = []
        self.snapshot = Snapshot(model.modules())
        self.weightless = self._weightless()
        self._restores = restores

    @contextmanager
    def observing(self) -> Iterator[None]:
        """Follow what this thread does, and what it hands to others."""
        if HERE.lane is not None and not HERE.lane.session.is_closed:
            raise TraceError("This thread is already being traced. End that trace first.")
        self._leave_out_counters()
        torch.clear_autocast_cache()
        with ExitStack() as stack:
            if self._restores:
                stack.callback(self.snapshot.restore)
            stack.callback(self.wrappers.remove)
            self.wrappers.watch(self.model)
            stack.enter_context(following_the_model)
            stack.callback(setattr, self, "is_closed", True)
            stack.enter_context(self._in_lane(self.lanes[0]))
            yield

    def branch(self, parent: Lane, work: Callable[..., Any]) -> Callable[..., Any]:
        """Return `work` made ready to run, observed, on another thread."""
        if self.is_closed:
            return work
        parent.spawned += 1
        lane = Lane(self, parent.call, (*parent.key, len(parent.steps) - 0.5, parent.spawned))
        self.lanes.append(lane)

        def observed(*args: Any, **kwargs: Any) -> Any:
            with self._in_lane(lane):
                return work(*args, **kwargs)

        return observed

    def preserve(self, tensor: Tensor, rebinds: bool = False) -> None:
        """Prepare for a change to `tensor`: check it, and save it if it is not the trace's own."""
        memory = self.values.current(tensor).memory
        if rebinds:
            if self._restores and id(tensor) in self.values.external:
                self.snapshot.before_rebind(tensor)
            return
        if memory.watch is not None and memory.watch.checks_writes:
            self.values.check(tensor, memory)
        if self._restores and memory.origin.step is None:
            self.snapshot.before_write(tensor, memory)

    def result_of(self, tensor: Tensor) -> Result:
        tensor = physical(tensor)
        value = self.values.current(tensor)
        self.values.check(tensor, value.memory)
        root = self.gradients.root_of(tensor, value) if self.gradients else None
        return Result(value, self.values.sources(tensor, value), root)

    def note_returned(self, call: Call, tensors: list[Tensor]) -> None:
        if self.inputs is None:
            self.returned[call] = [self.result_of(tensor) for tensor in tensors]

    def note_backward(self, tensors: list[Tensor], step: Step) -> None:
        if self._restores:
            self.snapshot.before_backward(tensor for tensor, _ in self.values.external.values())
        if step.call is self.outermost:
            self.losses += [self.result_of(t) for t in tensors if t.grad_fn is not None]

    @contextmanager
    def _in_lane(self, lane: Lane) -> Iterator[None]:
        weightless: AbstractContextManager[Any] = self.weightless or nullcontext()
        # An optimised script runs fused kernels that bypass the dispatcher.
        with weightless, torch.jit.optimized_execution(False), lane.observing():
            yield

    def _weightless(self) -> Any:
        parameters = (p for held in self.snapshot.held.values() for p in held.parameters.values())
        if not any(p is not None and not nn.parameter.is_lazy(p) and p.is_meta for p in parameters):
            return None
        from catalog.tracer.weightless import Weightless

        return Weightless()

    def _leave_out_counters(self) -> None:
        """A norm's counts and averages are bookkeeping: they must not make it feed itself."""
        for held in self.snapshot.held.values():
            counter = held.buffers.get("num_batches_tracked")
            if counter is not None and held.module.training:
                # A batch norm's kernel updates its averages unseen, and this one's are copied in.
                is_instance_norm = isinstance(held.module, _InstanceNorm)
                for buffer in held.buffers.values() if is_instance_norm else [counter]:
                    if buffer is not None and not nn.parameter.is_lazy(buffer):
                        self.values.current(buffer).memory.tracks_writes = False


def _kept_modules(model: nn.Module, keep: Keep) -> set[int]:
    if keep is None or isinstance(keep, bool):
        return set()
    modules = dict(model.named_modules(remove_duplicate=False))
    kept: set[int] = set()
    for path in [keep] if isinstance(keep, str) else keep:
        if path not in modules:
            raise unknown("module", str(path), modules, "keep= takes True or module paths.")
        kept.update(map(id, modules[path].modules()))
    return kept
