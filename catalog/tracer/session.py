"""One trace, from its start to its end."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.nn.parameter import is_lazy

from catalog.errors import TraceError, unknown
from catalog.tracer import _torch
from catalog.tracer.containers import Args, Kwargs, labelled_tensors
from catalog.tracer.intercept.modes import following_threads, observing
from catalog.tracer.intercept.modules import watching
from catalog.tracer.recorder import ThreadRecorder, TraceState, current
from catalog.tracer.records import CallRecord, OutputRecord, Value
from catalog.tracer.restore import Snapshot
from catalog.tracer.restore.modules import ModuleState
from catalog.tracer.restore.rng import same_random_state
from catalog.tracer.shared_context import SharedContext
from catalog.tracer.source_lines import run_model

Keep = bool | str | Iterable[str] | Callable[[torch.Tensor], Any] | None

# Runs compiled code as it was written. If the compiler is not loaded, nothing is compiled.
_eager = SharedContext(
    lambda: (
        torch.compiler.set_stance("force_eager") if _torch.is_compiler_loaded() else nullcontext()
    )
)


def _recomputed_eagerly(function: Callable[..., Any]) -> Callable[..., Any]:
    """Make a traced checkpoint run as it first did, in a backward pass after the trace too.

    Compiled code saves other tensors than eager code, and draws other numbers for dropout.
    """
    if current.recorder is None or not _torch.is_compiler_loaded():
        return function

    def run(*args: Any, **kwargs: Any) -> Any:
        with _eager:
            return function(*args, **kwargs)

    return torch.compiler.disable(run)  # type: ignore[no-any-return]


_eager_checkpoints = SharedContext(lambda: _torch.wrapping_recomputations(_recomputed_eagerly))


class ModelCall(NamedTuple):
    """A model with its arguments, ready to run as `run(*args, **kwargs)`."""

    root: nn.Module
    # The model, or the object that holds its modules.
    owner: Any
    run: Callable[..., Any]
    args: Args
    kwargs: Kwargs
    # The same arguments by name, which labels the inputs.
    named: dict[str, Any]


class Session:
    def __init__(self, model: nn.Module, *, backward: bool, keep: Keep) -> None:
        self.model = model
        kept = _kept_modules(model, keep)
        outermost = CallRecord(model, None, 0, keep is True or callable(keep) or id(model) in kept)
        self.state = TraceState(outermost, kept, backward=backward)
        if callable(keep):
            self.state.keep = keep
        self.recorder = ThreadRecorder(self.state, outermost)
        # What each module held at the start, by id.
        self.before = {id(module): ModuleState(module) for module in model.modules()}
        self.snapshot: Snapshot | None = None
        # The inputs with their labels. None under `record`, which cannot know them.
        self.inputs: dict[Value, str] | None = None
        # The same by label. A tensor that was passed twice has two.
        self.labelled: dict[str, Value] = {}
        self.outputs: list[OutputRecord] = []
        self.is_weightless = any(
            parameter is not None and not is_lazy(parameter) and parameter.is_meta
            for held in self.before.values()
            for parameter in held.parameters.values()
        )
        if self.is_weightless:
            from catalog.tracer.weightless import Weightless  # Loads the settings, which is slow.

            self.state.weightless = Weightless()

    def run(self, call: ModelCall) -> None:
        """Record the call, and undo what it changed."""
        state = self.state
        state.only_watches = False
        with self.undoing((call.named, call.owner)), self.observing():
            with self.recorder.pause(), _torch.DisableTorchFunction():
                self.inputs = {}
                for label, tensor in labelled_tensors(call.named):
                    value = state.values.known(tensor) or state.values.register_external(tensor)
                    self.inputs.setdefault(value, label)
                    self.labelled[label] = value
                    if state.outermost.keeps:
                        value.kept = state.keep(tensor)
            result = run_model(call.run, call.args, call.kwargs)
            with self.recorder.pause(), _torch.DisableTorchFunction():
                found = labelled_tensors(result, closures=True)
                self.outputs = [state.output_of(label, tensor) for label, tensor in found]

    @contextmanager
    def undoing(self, inputs: Any, outside: Iterable[Any] = ()) -> Iterator[Snapshot]:
        """Put back the model, its inputs and the random state, but not the objects `outside`."""
        self.snapshot = Snapshot(self.before.values(), inputs, outside)
        self.state.saved = self.snapshot.tensors
        with same_random_state as self.state.draws:
            try:
                yield self.snapshot
            finally:
                self.snapshot.restore()

    @contextmanager
    def observing(self) -> Iterator[None]:
        """Record what this thread does, and what it hands to others."""
        if current.recorder is not None and not current.recorder.state.is_closed:
            raise TraceError("This thread is already being traced. End that trace first.")
        self._ignore_norm_statistics()
        torch.clear_autocast_cache()
        with watching(self.state, self.model), following_threads, _eager, _eager_checkpoints:
            try:
                with observing(self.recorder):
                    yield
            finally:
                self.state.is_closed = True

    def recorders(self) -> list[ThreadRecorder]:
        found = [self.recorder]
        for recorder in found:  # Grows as it goes.
            found += recorder.children
        return found

    def free_records(self) -> None:
        """Break the records' cycles, which is much quicker than leaving them to the collector."""
        if self.recorder.children:  # Another thread may still be in an op.
            return
        for op in self.recorder.ops:
            del op.call, op.inputs, op.outputs, op.reads, op.written
        for storage in self.state.values.storages.values():
            del storage.origin, storage.writes, storage.last_view
        vars(self.recorder).clear()

    def _ignore_norm_statistics(self) -> None:
        """A norm's counts and averages are bookkeeping: they must not make it feed itself."""
        for held in self.before.values():
            counter = held.buffers.get("num_batches_tracked")
            if counter is not None and held.module.training:
                # A batch norm's kernel updates its averages unseen, and this one's are copied in.
                is_instance_norm = isinstance(held.module, _torch.InstanceNorm)
                for buffer in held.buffers.values() if is_instance_norm else [counter]:
                    if buffer is not None and not is_lazy(buffer):
                        self.state.values.current(buffer).storage.tracks_writes = False


def _kept_modules(model: nn.Module, keep: Keep) -> set[int]:
    if keep is None or isinstance(keep, bool) or callable(keep):
        return set()
    modules = dict(model.named_modules(remove_duplicate=False))
    kept: set[int] = set()
    for path in [keep] if isinstance(keep, str) else keep:
        if path not in modules:
            raise unknown("module", str(path), modules, "keep= takes True or module paths.")
        kept.update(map(id, modules[path].modules()))
    return kept
