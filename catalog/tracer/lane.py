"""One thread's share of a trace: the function mode, the dispatch mode and the steps they note."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch._C import DisableTorchFunction, DispatchKey
from torch._ops import HigherOrderOperator
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from catalog.tracer.aten import EFFECTS, Effects, count_flops, effects_of, operands
from catalog.tracer.containers import operand_tensors
from catalog.tracer.functions import FUNCTIONS, Function, Kind, describe
from catalog.tracer.log import Call, Leak, Step, Value
from catalog.tracer.plain_values import arguments_of
from catalog.tracer.raw_writes import BlankWatch, CopyWatch, can_watch
from catalog.tracer.source_lines import current_line
from catalog.tracer.values import physical

if TYPE_CHECKING:
    from catalog.tracer.session import Session

Args = tuple[Any, ...]
Kwargs = dict[str, Any]


class _Here(threading.local):
    lane: Lane | None = None


HERE = _Here()


class Lane:
    """Notes what one thread does, as steps in order."""

    def __init__(self, session: Session, call: Call, key: tuple[float, ...]) -> None:
        self.session = session
        self.values = session.values
        # Places its steps among those of other threads, whatever the scheduler did.
        self.key = key
        self.call = call
        self.calls: list[Call] = []
        self.steps: list[Step] = []
        self.spawned = 0
        # The op that is running, if the function mode saw it start.
        self.step: Step | None = None
        # Set while the tracer itself uses torch.
        self.paused = False
        # Set while an op that takes functions, such as flex_attention, is running.
        self.in_higher_order = False
        self.function_mode = _FunctionMode(self)
        self._dispatch_mode = _DispatchMode(self)

    @contextmanager
    def observing(self) -> Iterator[None]:
        previous, HERE.lane = HERE.lane, self
        try:
            with self.function_mode, self._dispatch_mode:
                yield
        finally:
            HERE.lane = previous

    @contextmanager
    def pause(self) -> Iterator[None]:
        previous, self.paused = self.paused, True
        try:
            yield
        finally:
            self.paused = previous

    def run_function(
        self, func: Callable[..., Any], function: Function, args: Args, kwargs: Kwargs
    ) -> Any:
        """Run a torch function as one step."""
        step = Step(function.name, self.call, current_line())
        tensors = operand_tensors((*args, *kwargs.values()) if kwargs else args)
        self.paused = True
        try:
            with DisableTorchFunction():
                self.take(step, tensors)
                step.arguments = arguments_of(args, kwargs)
                if function.kind is not Kind.ORDINARY:
                    self._before_unseen(step, function.kind, tensors)
        finally:
            self.paused = False
        self.step = step
        try:
            result = func(*args, **kwargs)
        except BaseException:
            self.step.reads.update(self.step.inputs)
            self.add(self.step)
            raise
        finally:
            # A module that was called from inside the function has split it in two.
            step, self.step = self.step, None
        self.paused = True
        try:
            with DisableTorchFunction():
                self._after_function(step, function.kind, tensors, result)
        finally:
            self.paused = False
        return result

    def run_kernel(self, func: Any, effects: Effects, args: Args, kwargs: Kwargs) -> Any:
        """Run a dispatcher op, within the open step or as a step of its own."""
        if self.step is not None:
            return self._note_kernel(self.step, func, effects, args, kwargs)
        if effects.name == "detach":  # Autograd's own, or a Parameter being made.
            result = func(*args, **kwargs)
            self.values.bind(result, self.values.current(args[0]))
            return result
        name = "tensor" if effects.name == "lift_fresh" else effects.name.rpartition(".")[2]
        step = Step(name.strip("_") if name[:2] == "__" else name, self.call, current_line())
        tensors = [] if name == "tensor" else operand_tensors((*args, *kwargs.values()))
        self.take(step, tensors)
        step.arguments = arguments_of(args, kwargs)
        result = self._note_kernel(step, func, effects, args, kwargs)
        self._after_function(step, Kind.ORDINARY, tensors, result, has_nodes=False)
        return result

    def take(self, step: Step, tensors: list[Tensor]) -> None:
        """Note a step's tensor arguments, before it runs."""
        values, gradients = self.values, self.session.gradients
        for tensor in tensors:
            plain = physical(tensor)
            if values.known(plain) is None and nn.parameter.is_lazy(plain):
                continue
            value = values.current(plain)
            step.inputs.append(value)
            if gradients is not None:
                gradients.note_used(plain, value)
            if step.call.keeps and value.kept is None:
                value.kept = plain.detach().clone()

    def give(self, step: Step, tensors: list[Tensor], has_nodes: bool = True) -> None:
        """Note a step's results, which are already bound to their values."""
        values, gradients = self.values, self.session.gradients
        views = []
        for tensor in tensors:
            value = values.current(tensor)
            if value.step is not step or value in step.outputs[-1:]:
                continue
            step.outputs.append(value)
            if value.anchor is not None and not self._wrote(step, value):
                views.append((tensor, value))
            if gradients is not None and has_nodes:
                gradients.note_made(tensor, value)
            if step.call.keeps:
                value.kept = tensor.detach().clone()
        if views:
            values.settle(views, step)

    def add(self, step: Step) -> None:
        self.steps.append(step)
        step.call.last_step = step

    def _note_kernel(
        self, step: Step, func: Any, effects: Effects, args: Args, kwargs: Kwargs
    ) -> Any:
        values = self.values
        read = operands(effects.reads, args, kwargs)
        written = operands(effects.writes, args, kwargs) if effects.writes else []
        if effects.is_view:
            for tensor in read:
                values.current(tensor)
            if read and effects.name[-1] == "_":
                self.session.preserve(read[0], rebinds=True)
        else:
            step.only_views = False
            if effects.scales_self and kwargs.get("beta") == 0:
                del read[0]
            elif effects.is_batch_norm and args[5]:
                # In training the result does not depend on the statistics that are updated.
                read = operand_tensors(args[:3])
                for statistic in operand_tensors(args[3:5]):
                    self.session.preserve(statistic)
            for tensor in read:
                values.read(tensor, step)
            for tensor in written:
                self.session.preserve(tensor)
        step.aten.append(effects.name)

        result = func(*args, **kwargs)

        for tensor in written:
            values.write(tensor, step)
        for tensor in (result,) if isinstance(result, Tensor) else operand_tensors((result,)):
            if not (written and any(tensor is target for target in written)):
                made = values.made(tensor, step, read)
                if effects.is_view and made.anchor is None and read:
                    values.read(read[0], step)  # A view by its schema that was in fact a copy.
        if effects.flops != 0 and step.flops is not None:
            formula = effects.flops
            flops = count_flops(formula, args, kwargs, result) if callable(formula) else None
            step.flops = None if flops is None else step.flops + flops
        return result

    def _before_unseen(self, step: Step, kind: Kind, tensors: list[Tensor]) -> None:
        if kind is Kind.ASSIGNS and not nn.parameter.is_lazy(tensors[0]):
            self.session.preserve(physical(tensors[0]), rebinds=True)
        elif kind is Kind.DIFFERENTIATES:
            self.session.note_backward(tensors, step)
        elif kind in (Kind.SHARES, Kind.POINTER, Kind.STORAGE):
            tensor = physical(tensors[0])
            # Libraries check the addresses of weights often, and a copy of each would be costly.
            if can_watch(tensor) and not isinstance(tensor, nn.Parameter):
                self.session.preserve(tensor)
                leak = Leak("untracked_write", step.call, step.source, step.name)
                self.values.current(tensor).memory.watch = CopyWatch(tensor, leak)

    def _after_function(
        self, step: Step, kind: Kind, tensors: list[Tensor], result: Any, has_nodes: bool = True
    ) -> None:
        values = self.values
        if isinstance(result, Tensor):
            results = [physical(result)]
        else:
            results = [physical(tensor) for tensor in operand_tensors((result,))]
        if kind is Kind.ASSIGNS:
            results = [physical(tensors[0])]
            values.made(results[0], step, [physical(tensors[1])])
        elif kind in (Kind.POINTER, Kind.STORAGE):
            if kind is Kind.POINTER:
                self._leak("pointer", step, tensors)
            return
        elif kind in (Kind.ESCAPES, Kind.SHARES) or (step.aten and _is_number(result)):
            self._leak("escape", step, tensors)
        elif not (results or step.aten):
            return

        for tensor in results:
            if values.known(tensor) is None:
                self._place_unseen_result(step, tensor, tensors)
        if not step.aten and step.name[-1] == "_" and kind is Kind.ORDINARY and results:
            self._write_unseen(step, results[0], tensors)
        if step.written:
            results += self._written_arguments(step, tensors, results)
        self.give(step, results, has_nodes)
        if step.outputs and kind is not Kind.BORROWS_SHAPE:
            self._read_unseen(step, kind, tensors)
        if step.aten:
            self._after_kernels(step, results)
        self.add(step)

    def _after_kernels(self, step: Step, results: list[Tensor]) -> None:
        if "detach" in step.aten:  # Autograd adds these as it saves tensors.
            step.aten = [name for name in step.aten if name != "detach"] or ["detach"]
        if "_to_copy" in step.aten and torch._C._is_any_autocast_enabled():
            # A cached cast of a shared weight would look like a value passed between layers.
            torch.clear_autocast_cache()
        if len(step.aten) == 1 and "empty" in step.aten[0]:
            for tensor in results:
                memory = self.values.current(tensor).memory
                if memory.origin.step is step and can_watch(tensor):
                    leak = Leak("untracked_write", step.call, step.source, step.name)
                    memory.watch = BlankWatch(tensor, leak)

    def _place_unseen_result(self, step: Step, result: Tensor, tensors: list[Tensor]) -> None:
        """Account for a result that no kernel returned: a rewrapped one, or one made unseen."""
        plain = [physical(tensor) for tensor in tensors if not nn.parameter.is_lazy(tensor)]
        if self.values.made(result, step, plain).anchor is None:
            step.only_views = False
            for tensor in plain:
                self.values.read(tensor, step)
            if plain and not step.aten:
                step.flops = None

    def _write_unseen(self, step: Step, target: Tensor, tensors: list[Tensor]) -> None:
        """Account for an in-place op that ran with the dispatcher hidden."""
        step.only_views, step.flops = False, None
        for tensor in tensors:
            self.values.read(physical(tensor), step)
        self.values.write(target, step)

    def _written_arguments(
        self, step: Step, tensors: list[Tensor], results: list[Tensor]
    ) -> list[Tensor]:
        """Return the arguments that changed but were not returned, as `x[0] = y` changes x."""
        changed = []
        memories = {value.memory for value in step.written}
        memories -= {self.values.current(tensor).memory for tensor in results}
        for tensor in map(physical, tensors):
            known = self.values.known(tensor)
            if known is not None and known.memory in memories:
                value = self.values.current(tensor)
                if value.step is step:
                    memories.remove(value.memory)
                    changed.append(tensor)
        # A write went through a temporary view. The argument's new value speaks for it.
        for value in map(self.values.current, changed + results):
            for write in step.written:
                if write.memory is value.memory and write is not value and value.anchor is not None:
                    value.memory.writes[write.clock] = value
        return changed

    def _read_unseen(self, step: Step, kind: Kind, tensors: list[Tensor]) -> None:
        """Note what C++ read in place: the items of a new tensor, or sizes such as split points."""
        for tensor, value in zip(tensors, step.inputs, strict=False):
            if kind is Kind.READS_UNSEEN:
                is_read = not (step.name == "new_tensor" and tensor is tensors[0])
            else:
                is_read = (
                    value.dtype in (torch.int64, torch.int32)
                    and value not in step.reads
                    and all(value.memory is not made.memory for made in step.outputs)
                )
            if is_read:
                self.values.read(physical(tensor), step)

    def _leak(self, kind: Any, step: Step, tensors: list[Tensor]) -> None:
        step.only_views = False
        for tensor in map(physical, tensors):
            value = self.values.current(tensor)
            step.reads.update(self.values.sources(tensor, value))
            if kind == "escape":
                self.values.check(tensor, value.memory)
        leak = Leak(kind, step.call, step.source, step.name, frozenset(step.reads))
        self.session.leaks.append(leak)

    @staticmethod
    def _wrote(step: Step, value: Value) -> bool:
        return any(write.memory is value.memory for write in step.written)


class _FunctionMode(TorchFunctionMode):
    def __init__(self, lane: Lane) -> None:
        self._lane = lane

    def __torch_function__(
        self, func: Any, types: Any, args: Args = (), kwargs: Kwargs | None = None
    ) -> Any:
        lane = self._lane
        function = FUNCTIONS.get(func) or describe(func)
        if function.kind is Kind.METADATA or lane.paused or lane.session.is_closed:
            return func(*args, **kwargs) if kwargs else func(*args)
        if function.kind is Kind.GRAD_MODE:
            gradients = lane.session.gradients
            return func(True if gradients and gradients.opens_checkpoint() else args[0])
        if function.kind is Kind.BRANCHES:
            condition, if_true, if_false, given = args
            with self:  # As the `if` that it stands for, so that the modules in it are seen.
                return (if_true if condition else if_false)(*given)
        if function.kind is Kind.HIGHER_ORDER:
            previous, lane.in_higher_order = lane.in_higher_order, True
            try:
                return lane.run_function(func, function, args, kwargs or {})
            finally:
                lane.in_higher_order = previous
        return lane.run_function(func, function, args, kwargs or {})


class _DispatchMode(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, lane: Lane) -> None:
        self._lane = lane

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Compilation is off during a trace, so no guard against it is needed.

    # The base class also saves and restores process-wide flags, which two threads would corrupt.
    def __enter__(self) -> _DispatchMode:
        torch._C._push_on_torch_dispatch_stack(self)
        return self

    def __exit__(self, *_: object) -> None:
        torch._C._pop_torch_dispatch_stack(None)

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Args = (), kwargs: Kwargs | None = None
    ) -> Any:
        lane, kwargs = self._lane, kwargs or {}
        if lane.paused or lane.session.is_closed:
            return func(*args, **kwargs)
        effects = EFFECTS.get(func)
        if effects is None:
            if isinstance(func, HigherOrderOperator):
                return self._run_higher_order(func, args, kwargs)
            effects = effects_of(func)
        with DisableTorchFunction():
            if effects.is_metadata:
                return func(*args, **kwargs)
            if effects.is_composite and not types and _are_dense(args):
                with self:
                    return func._op_dk(DispatchKey.CompositeImplicitAutograd, *args, **kwargs)
            return lane.run_kernel(func, effects, args, kwargs)

    def _run_higher_order(self, func: Any, args: Args, kwargs: Kwargs) -> Any:
        """Run an op that takes functions. It reads its operands, and all that they read."""
        step = self._lane.step
        if step is None:
            return func(*args, **kwargs)

        def observed(argument: Any) -> Any:
            if type(argument) is tuple:
                return tuple(map(observed, argument))
            if not callable(argument):
                return argument

            def run(*args: Any, **kwargs: Any) -> Any:
                with self:
                    return argument(*args, **kwargs)

            return run

        step.only_views, step.flops = False, None
        for tensor in operand_tensors((*args, *kwargs.values())):
            self._lane.values.read(tensor, step)
        return func(*observed(args), **kwargs)


def _is_number(result: Any) -> bool:
    return isinstance(result, int | float | complex)


def _are_dense(args: Args) -> bool:
    return not any(
        tensor.layout is not torch.strided or tensor.is_nested or tensor.is_quantized
        for tensor in operand_tensors(args)
    )
