"""Runs each op and kernel, and notes what that read, wrote and made.

The threads of a trace share one `TraceState`, and each has a `ThreadRecorder`.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from types import CodeType
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from catalog.tracer import _torch
from catalog.tracer._torch import DisableTorchFunction, unwrap_functorch
from catalog.tracer.autograd import AutogradGraph
from catalog.tracer.containers import Args, Kwargs, operand_tensors
from catalog.tracer.dataflow import non_dispatch, sizes
from catalog.tracer.dataflow.non_dispatch import BlankWatch, CopyWatch, can_watch
from catalog.tracer.dataflow.sizes import DynamicSize
from catalog.tracer.dataflow.values import ValueTable
from catalog.tracer.ops import aten
from catalog.tracer.ops.arguments import ArgumentCache
from catalog.tracer.ops.aten import Effects, Quirk, operands
from catalog.tracer.ops.flops import count_flops
from catalog.tracer.ops.functions import Function, Kind
from catalog.tracer.records import (
    BlindSpotCandidate,
    CallRecord,
    OpRecord,
    OutputRecord,
    UnwatchedCall,
    Value,
)
from catalog.tracer.restore.rng import DrawTracker
from catalog.tracer.restore.tensors import TensorSnapshot
from catalog.tracer.source_lines import current_line

# Reading an enum's member is slow, and this one is compared for each kernel.
_AS_STRIDED = Quirk.AS_STRIDED


class TraceState:
    def __init__(self, outermost: CallRecord, kept_modules: set[int], *, backward: bool) -> None:
        # Holds the ops that run outside every forward.
        self.outermost = outermost
        self.kept_modules = kept_modules
        # Makes what is kept of a tensor in those modules.
        self.keep: Callable[[Tensor], Any] = lambda tensor: tensor.detach().clone()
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

        # False under `trace`, which runs the model itself and knows its inputs and outputs.
        self.only_watches = True
        # Set where the run is undone afterwards.
        self.saved: TensorSnapshot | None = None
        self.draws: DrawTracker | None = None
        # Only `record` fills these: what each outermost call returned, what `backward()` was
        # called on, and the parameters that layers returned, with the values that they had.
        self.returned: dict[CallRecord, list[OutputRecord]] = {}
        self.losses: list[OutputRecord] = []
        self.returned_parameters: dict[int, Value] = {}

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


class _Current(threading.local):
    recorder: ThreadRecorder | None = None


current = _Current()


class ThreadRecorder:
    def __init__(self, state: TraceState, call: CallRecord, key: tuple[float, ...] = ()) -> None:
        self.state = state
        self.values = state.values
        # Sorts its ops among those of other threads, whatever the scheduler did.
        self.key = key
        self.calls: list[CallRecord] = []
        self.ops: list[OpRecord] = []
        self.children: list[ThreadRecorder] = []
        # The call and the op that are running. The op is None unless the function mode saw it.
        self.call = call
        self.op: OpRecord | None = None
        # Set while the tracer itself uses torch.
        self.paused = False
        # Set while an op that takes functions, such as flex_attention, is running.
        self.in_higher_order = False
        self.function_mode: AbstractContextManager[Any] = nullcontext()

    def fork(self) -> ThreadRecorder:
        """Return the recorder for work that this thread now hands to another."""
        key = (*self.key, len(self.ops) - 0.5, len(self.children))
        self.children.append(ThreadRecorder(self.state, self.call, key))
        return self.children[-1]

    @contextmanager
    def pause(self) -> Iterator[None]:
        previous, self.paused = self.paused, True
        try:
            yield
        finally:
            self.paused = previous

    def add(self, op: OpRecord) -> None:
        self.ops.append(op)
        op.call.last_op = op

    def report_unseen_call(self, source: str | None, detail: str) -> None:
        self.state.candidates.append(BlindSpotCandidate("unseen_call", self.call, source, detail))

    def run_function(
        self, op: OpRecord, func: Any, function: Function, args: Args, kwargs: Kwargs
    ) -> Any:
        """Run a torch function as `op`. This is the hot path, so it pauses by hand."""
        kind = function.kind
        version = None
        self.paused = True
        try:
            with DisableTorchFunction():
                tensors, op.arguments = self.state.arguments.split(func, op.name, args, kwargs)
                inputs = self.record_inputs(op, tensors)
                if len(inputs) < len(tensors):  # It sets up a lazy weight, which has no value yet.
                    return func(*args, **kwargs)
                if kind is not None:
                    self._prepare(op, kind, inputs)
                elif function.writes_self and inputs and not inputs[0].is_inference():
                    version = _torch.version_of(inputs[0])
            self.paused = False
            self.op = op
            try:
                result = func(*args, **kwargs)
            except BaseException:
                self.op.reads.update(self.op.inputs)
                self.add(self.op)
                raise
            finally:
                # A module that was called from inside the function has split it in two.
                op, self.op = self.op, None
            self.paused = True
            with DisableTorchFunction():
                if version is not None and not op.aten and _torch.version_of(inputs[0]) != version:
                    non_dispatch.record_write(self.values, op, inputs)
                if function.takes_sizes and aten.ITEM in op.aten:
                    op.sized_by |= sizes.given_as_tensors(self.values, func, args, kwargs)
                self._finish(op, kind, inputs, result, has_nodes=True)
            return result
        finally:
            self.paused = False

    def run_lone_kernel(self, func: Any, effects: Effects, args: Args, kwargs: Kwargs) -> Any:
        """Run a kernel that the function mode did not see coming, as an op of its own."""
        if effects.name == aten.DETACH:  # Autograd's own, or a Parameter being made.
            result = effects.run(*args, **kwargs)
            self.values.bind(result, self.values.current(args[0]))
            return result
        lifts = effects.quirk is Quirk.LIFTS
        name = "tensor" if lifts else effects.name.rpartition(".")[2]
        op = OpRecord(name.strip("_") if name[:2] == "__" else name, self.call, current_line())
        tensors, op.arguments = self.state.arguments.split(func, op.name, args, kwargs)
        inputs = self.record_inputs(op, [] if lifts else tensors)
        result = self.run_kernel(op, effects, args, kwargs)
        # Autograd has yet to attach its nodes, so the next reader of each result assigns them.
        self._finish(op, None, inputs, result, has_nodes=False)
        return result

    def run_kernel(self, op: OpRecord, effects: Effects, args: Args, kwargs: Kwargs) -> Any:
        """Run a kernel as a part of `op`, noting what it reads, writes and makes."""
        values = self.values
        read = operands(effects.reads, args, kwargs)
        written = operands(effects.writes, args, kwargs) if effects.writes else ()
        if not effects.is_plain:
            read = self._prepare_kernel(op, effects, read, args, kwargs)
        if not effects.is_view:
            op.only_views = False
            for tensor in read:
                values.read(tensor, op)
            for tensor in written:
                self.state.before_write(tensor)
        elif read and values.known(read[0]) is None:
            values.current(read[0])  # Register the base first, or its view would be the origin.
        op.aten.append(effects.name)

        result = effects.run(*args, **kwargs)

        for tensor in written:
            values.write(tensor, op)
        for tensor in (result,) if isinstance(result, Tensor) else operand_tensors((result,)):
            if not (written and any(tensor is target for target in written)):
                value = values.register_result(tensor, op, read)
                if effects.is_view and value.alias_of is None and read:
                    values.read(read[0], op)  # A view by its schema that was in fact a copy.
                elif effects.quirk is _AS_STRIDED:
                    values.widen_alias(tensor, value, read[0])
        if effects.flops != 0 and op.flops is not None:
            formula = effects.flops
            flops = count_flops(formula, args, kwargs, result) if callable(formula) else None
            op.flops = None if flops is None else op.flops + flops
        return result

    def _prepare_kernel(
        self, op: OpRecord, effects: Effects, read: list[Tensor], args: Args, kwargs: Kwargs
    ) -> list[Tensor]:
        """Get ready for what a kernel's schema does not say, and return what it really reads."""
        state, quirk = self.state, effects.quirk
        if effects.sized_by:
            sizing = aten.sizing_operands(effects, args, kwargs)
            op.sized_by |= sizes.sources_of(self.values, sizing)
        if effects.is_random and state.saved is not None:
            for argument in (*args, *kwargs.values()):
                if isinstance(argument, torch.Generator):
                    state.saved.before_draw(argument)
        if quirk is Quirk.BATCH_NORM and args[5]:
            # In training the result does not depend on the statistics that are updated.
            for statistic in operand_tensors(args[3:5]):
                state.before_write(statistic)
            return operand_tensors(args[:3])
        if quirk is Quirk.SCALES_SELF and kwargs.get("beta") == 0:
            return read[1:]
        if quirk is Quirk.REBINDS:
            state.before_rebind(read[0])
        return read

    def record_inputs(self, op: OpRecord, tensors: list[Tensor]) -> list[Tensor]:
        """Note an op's tensor arguments before it runs, and return them unwrapped."""
        values, autograd = self.values, self.state.autograd
        inputs = []
        for tensor in tensors:
            value = values.unchanged(tensor)
            if value is None:
                if is_lazy(tensor):
                    continue
                tensor = unwrap_functorch(tensor)
                value = values.current(tensor)
            inputs.append(tensor)
            op.inputs.append(value)
            if autograd is not None:
                autograd.record_input(tensor, value)
            if op.call.keeps and value.kept is None:
                value.kept = self.state.keep(tensor)
        return inputs

    def record_outputs(
        self,
        op: OpRecord,
        results: list[Tensor],
        inputs: list[Tensor],
        kind: Kind | None = None,
        has_nodes: bool = True,
    ) -> None:
        """Note the results that an op made. An input that it returned untouched is not one."""
        values, autograd = self.values, self.state.autograd
        views = []
        for tensor in results:
            value = values.unchanged(tensor)
            if value is None:
                tensor = unwrap_functorch(tensor)
                if values.known(tensor) is None:
                    non_dispatch.record_result(values, op, kind, tensor, inputs)
                value = values.current(tensor)
            if value.op is not op or (op.outputs and op.outputs[-1] is value):
                continue
            op.outputs.append(value)
            if value.alias_of is not None:
                writes = [write for write in op.written if write.storage is value.storage]
                # Attribute writes made through temporary views to the tensor that was returned.
                for write in writes:
                    value.storage.writes[write.version] = value
                if not writes:
                    views.append((tensor, value))
            if autograd is not None and has_nodes:
                autograd.record_output(tensor, value)
            if op.call.keeps:
                value.kept = self.state.keep(tensor)
        if views:
            values.finalize_views(views, op)
        if op.sized_by or self.state.dynamic_sizes:
            sizes.propagate(self.state.dynamic_sizes, op)

    def _prepare(self, op: OpRecord, kind: Kind, inputs: list[Tensor]) -> None:
        """Get ready for a function that may change things without the dispatcher."""
        state = self.state
        if kind is Kind.GRAD:
            op.differentiates = True
        elif kind is Kind.BACKWARD:
            op.differentiates = True
            if state.saved is not None:
                state.saved.save_autograd(tensor for tensor, _ in self.values.external.values())
            if op.call is state.outermost:
                state.losses += [
                    state.output_of("loss", t) for t in inputs if t.grad_fn is not None
                ]
        elif kind is Kind.ASSIGNS and len(inputs) == 2:
            state.before_rebind(inputs[0])
        elif kind in (Kind.SHARES, Kind.POINTER, Kind.STORAGE) and inputs:
            tensor = inputs[0]
            # Libraries check the addresses of weights often, and a copy of each would be costly.
            if can_watch(tensor) and not isinstance(tensor, nn.Parameter):
                state.before_write(tensor)
                self.values.current(tensor).storage.watch = CopyWatch(tensor, op)

    def _finish(
        self, op: OpRecord, kind: Kind | None, inputs: list[Tensor], result: Any, has_nodes: bool
    ) -> None:
        values, kernels = self.values, op.aten
        if isinstance(result, Tensor):
            results = [result]
        elif kind is Kind.ASSIGNS and len(inputs) == 2:
            results = inputs[:1]
            values.register_result(inputs[0], op, inputs[1:])
        else:
            results = operand_tensors((result,))
            if kind is Kind.POINTER:
                self.state.candidates.append(non_dispatch.address_escape(values, op, inputs))
                return
            if kind is Kind.STORAGE and non_dispatch.is_being_pickled():
                op.name, kind = "pickle", Kind.ESCAPES
            is_number = isinstance(result, int | float | complex)
            if kind is Kind.ESCAPES or kind is Kind.SHARES or (kernels and is_number):
                self.state.candidates.append(non_dispatch.value_escape(values, op, inputs, result))
                self.state.has_escaped_numbers |= bool(op.escaped_numbers)
            elif not (results or kernels or op.written):
                return
        if op.written:
            results += self._changed_inputs(op, inputs, results)
        self.record_outputs(op, results, inputs, kind, has_nodes)
        if op.outputs and (kind is not None or not op.reads.issuperset(op.inputs)):
            non_dispatch.record_reads(values, op, kind, inputs)
        if not aten.NEED_TIDYING.isdisjoint(kernels):
            self._tidy(op, results)
        self.add(op)

    def _tidy(self, op: OpRecord, results: list[Tensor]) -> None:
        """Deal with autograd's detaches, autocast's casts and uninitialised results."""
        kernels = op.aten = [name for name in op.aten if name != aten.DETACH] or [aten.DETACH]
        if aten.CAST in kernels and _torch.is_autocast_enabled():
            # A cached cast of a shared weight would look like a value passed between layers.
            torch.clear_autocast_cache()
        if len(kernels) == 1 and kernels[0] in aten.BLANKS:
            for tensor in map(unwrap_functorch, results):
                storage = self.values.current(tensor).storage
                # This is where an extension's kernel will write.
                if storage.origin.op is op and can_watch(tensor):
                    storage.watch = BlankWatch(tensor, op)

    def _changed_inputs(
        self, op: OpRecord, inputs: list[Tensor], results: list[Tensor]
    ) -> list[Tensor]:
        """Return the arguments that changed but were not returned, as `x[0] = y` changes x."""
        values = self.values
        storages = {value.storage for value in op.written}
        storages -= {value.storage for t in results if (value := values.known(unwrap_functorch(t)))}
        changed = []
        for tensor in inputs if storages else ():
            value = values.current(tensor)
            if value.op is op and value.storage in storages:
                storages.remove(value.storage)
                changed.append(tensor)
        return changed
