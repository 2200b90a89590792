"""One thread's share of a trace: it runs each op and kernel, and notes them as steps."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch._C import DisableTorchFunction

from catalog.tracer import unseen
from catalog.tracer.aten import Effects, count_flops, operands
from catalog.tracer.containers import Args, Kwargs, operand_tensors
from catalog.tracer.functions import Function, Kind
from catalog.tracer.log import Call, Step
from catalog.tracer.modes import DispatchMode, FunctionMode
from catalog.tracer.plain_values import arguments_of
from catalog.tracer.source_lines import current_line
from catalog.tracer.values import physical

if TYPE_CHECKING:
    from catalog.tracer.session import Session


class _Here(threading.local):
    lane: Lane | None = None


HERE = _Here()


class Lane:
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
        self.function_mode = FunctionMode(self)
        self.dispatch_mode = DispatchMode(self)

    @contextmanager
    def observing(self) -> Iterator[None]:
        previous, HERE.lane = HERE.lane, self
        try:
            with self.function_mode, self.dispatch_mode:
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
        """Run a torch function as one step. This is the hot path, so it pauses by hand."""
        name, kind = function
        step = Step(name, self.call, current_line(3))
        tensors = operand_tensors((*args, *kwargs.values()) if kwargs else args)
        unseen.check_caller(self.session, step)
        version = None
        self.paused = True
        try:
            with DisableTorchFunction():
                if kwargs or len(args) != len(tensors):
                    step.arguments = arguments_of(func, args, kwargs)
                tensors = self.take(step, tensors)
                if kind is not None:
                    unseen.prepare(self.session, step, kind, tensors)
                elif name[-1] == "_" and tensors and not tensors[0].is_inference():
                    version = tensors[0]._version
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
            with DisableTorchFunction():
                if version is not None and not step.aten and tensors[0]._version != version:
                    unseen.place_write(self.values, step, tensors)
                self._finish(step, kind, tensors, result, has_nodes=True)
            return result
        finally:
            self.paused = False

    def run_lone_kernel(self, func: Any, effects: Effects, args: Args, kwargs: Kwargs) -> Any:
        """Run a kernel that the function mode did not see coming, as a step of its own."""
        if effects.name == "detach":  # Autograd's own, or a Parameter being made.
            result = effects.run(*args, **kwargs)
            self.values.bind(result, self.values.current(args[0]))
            return result
        name = "tensor" if effects.name == "lift_fresh" else effects.name.rpartition(".")[2]
        step = Step(name.strip("_") if name[:2] == "__" else name, self.call, current_line())
        step.arguments = arguments_of(func, args, kwargs)
        given = [] if name == "tensor" else operand_tensors((*args, *kwargs.values()))
        tensors = self.take(step, given)
        result = self.run_kernel(step, effects, args, kwargs)
        # Autograd has yet to attach its nodes, so the next reader of each result claims them.
        self._finish(step, None, tensors, result, has_nodes=False)
        return result

    def run_kernel(self, step: Step, effects: Effects, args: Args, kwargs: Kwargs) -> Any:
        """Run a kernel as a part of `step`, noting what it reads, writes and makes."""
        values = self.values
        read = operands(effects.reads, args, kwargs)
        written = operands(effects.writes, args, kwargs) if effects.writes else ()
        if not effects.is_view:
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
        elif effects.name[-1] == "_":
            self.session.preserve(read[0], rebinds=True)
        elif read and values.known(read[0]) is None:
            values.current(read[0])  # Met first, or its view would pass for the origin of both.
        if kwargs and kwargs.get("generator") is not None:
            self.session.snapshot.before_draw(kwargs["generator"])
        step.aten.append(effects.name)

        result = effects.run(*args, **kwargs)

        for tensor in written:
            values.write(tensor, step)
        for tensor in (result,) if isinstance(result, Tensor) else operand_tensors((result,)):
            if not (written and any(tensor is target for target in written)):
                made = values.made(tensor, step, read)
                if effects.is_view and made.anchor is None and read:
                    values.read(read[0], step)  # A view by its schema that was in fact a copy.
                elif effects.name == "as_strided":
                    values.reanchor(tensor, made, read[0])
        if effects.flops != 0 and step.flops is not None:
            formula = effects.flops
            flops = count_flops(formula, args, kwargs, result) if callable(formula) else None
            step.flops = None if flops is None else step.flops + flops
        return result

    def take(self, step: Step, tensors: list[Tensor]) -> list[Tensor]:
        """Note a step's tensor arguments before it runs, and return them unwrapped."""
        values, gradients = self.values, self.session.gradients
        taken = []
        for tensor in tensors:
            value = values.unchanged(tensor)
            if value is None:
                if torch.nn.parameter.is_lazy(tensor):
                    continue
                tensor = physical(tensor)
                value = values.current(tensor)
            taken.append(tensor)
            step.inputs.append(value)
            if gradients is not None:
                gradients.note_used(tensor, value)
            if step.call.keeps and value.kept is None:
                value.kept = tensor.detach().clone()
        return taken

    def give(
        self, step: Step, results: list[Tensor], tensors: list[Tensor], has_nodes: bool = True
    ) -> None:
        """Note the results that a step made from `tensors`. One returned untouched is not."""
        values, gradients = self.values, self.session.gradients
        views = []
        for tensor in results:
            value = values.unchanged(tensor)
            if value is None:
                tensor = physical(tensor)
                if values.known(tensor) is None:
                    unseen.place_result(values, step, tensor, tensors)
                value = values.current(tensor)
            if value.step is not step or (step.outputs and step.outputs[-1] is value):
                continue
            step.outputs.append(value)
            if value.anchor is not None:
                writes = [write for write in step.written if write.memory is value.memory]
                # These went through temporary views. The whole tensor's value speaks for them.
                for write in writes:
                    value.memory.writes[write.clock] = value
                if not writes:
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

    def _finish(
        self, step: Step, kind: Kind | None, tensors: list[Tensor], result: Any, has_nodes: bool
    ) -> None:
        values, aten = self.values, step.aten
        if isinstance(result, Tensor):
            results = [result]
        elif kind is Kind.ASSIGNS and len(tensors) == 2:
            results = tensors[:1]
            values.made(tensors[0], step, tensors[1:])
        else:
            results = operand_tensors((result,))
            if kind is Kind.POINTER:
                unseen.note_leak(self.session, "pointer", step, tensors)
                return
            if kind is Kind.STORAGE and unseen.is_being_pickled():
                step.name, kind = "pickle", Kind.ESCAPES
            if kind is Kind.ESCAPES or kind is Kind.SHARES or (aten and _is_number(result)):
                unseen.note_leak(self.session, "escape", step, tensors)
            elif not (results or aten or step.written):
                return
        if step.written:
            results += self._changed_arguments(step, tensors, results)
        self.give(step, results, tensors, has_nodes)
        if step.outputs and (kind is not None or not step.reads.issuperset(step.inputs)):
            unseen.place_reads(values, step, kind, tensors)
        if len(aten) > 1 and "detach" in aten:  # Autograd adds these as it saves tensors.
            aten = step.aten = [name for name in aten if name != "detach"] or ["detach"]
        if "_to_copy" in aten and torch._C._is_any_autocast_enabled():
            # A cached cast of a shared weight would look like a value passed between layers.
            torch.clear_autocast_cache()
        if len(aten) == 1 and "empty" in aten[0]:
            unseen.watch_blanks(values, step, [physical(tensor) for tensor in results])
        self.add(step)

    def _changed_arguments(
        self, step: Step, tensors: list[Tensor], results: list[Tensor]
    ) -> list[Tensor]:
        """Return the arguments that changed but were not returned, as `x[0] = y` changes x."""
        values = self.values
        memories = {value.memory for value in step.written}
        memories -= {value.memory for t in results if (value := values.known(physical(t)))}
        changed = []
        for tensor in tensors if memories else ():
            value = values.current(tensor)
            if value.step is step and value.memory in memories:
                memories.remove(value.memory)
                changed.append(tensor)
        return changed


def _is_number(result: Any) -> bool:
    return isinstance(result, int | float | complex)
