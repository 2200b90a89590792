"""What the threads of one trace share."""

from contextlib import AbstractContextManager, nullcontext
from types import CodeType
from typing import Any

from torch import Tensor, nn

from catalog.tracer._torch import unwrap_functorch
from catalog.tracer.autograd import AutogradGraph
from catalog.tracer.dataflow.sizes import DynamicSize
from catalog.tracer.dataflow.values import ValueTable
from catalog.tracer.ops.arguments import ArgumentCache
from catalog.tracer.records import (
    BlindSpotCandidate,
    CallRecord,
    OutputRecord,
    UnwatchedCall,
    Value,
)
from catalog.tracer.restore.rng import DrawTracker
from catalog.tracer.restore.tensors import TensorSnapshot


class TraceState:
    def __init__(self, outermost: CallRecord, kept_modules: set[int], *, backward: bool) -> None:
        # Holds the ops that run outside every forward.
        self.outermost = outermost
        self.kept_modules = kept_modules
        self.is_closed = False
        self.candidates: list[BlindSpotCandidate] = []
        self.values = ValueTable(self.candidates)
        self.autograd = AutogradGraph() if backward else None
        self.arguments = ArgumentCache()
        self.dynamic_sizes: dict[Value, DynamicSize] = {}
        self.has_escaped_numbers = False
        # Entered beneath the tracer's modes in each thread.
        self.weightless: AbstractContextManager[Any] = nullcontext()

        # The model's modules by id. A replica that DataParallel made maps to its original.
        self.modules: dict[int, nn.Module] = {}
        self.forward_codes: dict[int, CodeType] = {}
        self.unwatched: dict[int, UnwatchedCall] = {}
        # Whether a thread that the trace does not follow called one of the model's modules.
        self.ran_elsewhere = False

        # Only `trace` has these, since it puts things back and `record` does not.
        self.saved: TensorSnapshot | None = None
        self.draws: DrawTracker | None = None
        # Only `record` fills these: what each outermost call returned, what `backward()` was
        # called on, and the parameters that layers returned, with the values that they had.
        self.returned: dict[CallRecord, list[OutputRecord]] = {}
        self.losses: list[OutputRecord] = []
        self.returned_parameters: dict[int, Value] = {}

    @property
    def only_watches(self) -> bool:
        return self.saved is None

    def before_write(self, tensor: Tensor) -> None:
        """Check a tensor's bytes while that is possible, and save them if they are the user's."""
        storage = self.values.current(tensor).storage
        if storage.watch is not None and storage.watch.checks_writes:
            self.values.check_watch(tensor, storage)
        if self.saved is not None and storage.origin.op is None:
            self.saved.before_write(tensor, id(tensor) in self.values.external)

    def before_rebind(self, tensor: Tensor) -> None:
        self.values.current(tensor)
        if self.saved is not None and id(tensor) in self.values.external:
            self.saved.before_rebind(tensor)

    def output_of(self, name: str, tensor: Tensor) -> OutputRecord:
        tensor = unwrap_functorch(tensor)
        value = self.values.current(tensor)
        self.values.check_watch(tensor, value.storage)
        node = self.autograd.root_of(tensor, value) if self.autograd else None
        return OutputRecord(name, value, self.values.sources(tensor, value), node)
