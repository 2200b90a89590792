"""The two modes. They sort what torch shows them, and hand the ops to their thread's lane."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from torch._C import DisableTorchFunction, DispatchKey
from torch._ops import HigherOrderOperator, OpOverload
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from catalog.tracer.aten import effects_of
from catalog.tracer.containers import Args, Kwargs, operand_tensors
from catalog.tracer.functions import FUNCTIONS, Function, Kind, describe
from catalog.tracer.log import Leak
from catalog.tracer.source_lines import current_line
from catalog.tracer.thread_mode import ThreadDispatchMode

if TYPE_CHECKING:
    from catalog.tracer.lane import Lane

_METADATA = Kind.METADATA
_MODES_SEE_HIGHER_ORDER_OPS = hasattr(TorchDispatchMode, "supports_higher_order_operators")


class FunctionMode(TorchFunctionMode):
    """Sees each op as its author wrote it."""

    def __init__(self, lane: Lane) -> None:
        self._lane = lane

    def __torch_function__(
        self, func: Any, types: Any, args: Args = (), kwargs: Kwargs | None = None
    ) -> Any:
        lane = self._lane
        function = FUNCTIONS.get(func) or describe(func)
        kind = function.kind
        if kind is _METADATA or lane.paused or lane.session.is_closed:
            return func(*args, **kwargs) if kwargs else func(*args)
        if kind is not None:
            if kind is Kind.GRAD_MODE:
                gradients = lane.session.gradients
                return func(True if gradients and gradients.opens_checkpoint() else args[0])
            if kind is Kind.BRANCHES:
                condition, if_true, if_false, operands = args
                with self:  # As the `if` that it stands for, so that the modules in it are seen.
                    return (if_true if condition else if_false)(*operands)
            if kind is Kind.HIGHER_ORDER:
                return self._run_higher_order(func, function, args, kwargs or {})
        return lane.run_function(func, function, args, kwargs or {})

    def _run_higher_order(self, func: Any, function: Function, args: Args, kwargs: Kwargs) -> Any:
        lane = self._lane
        if not _MODES_SEE_HIGHER_ORDER_OPS:
            detail = f"this release of torch hides what {function.name} runs"
            lane.session.leaks.append(Leak("unseen_call", lane.call, current_line(), detail))
            func = lane.dispatch_mode.lifted(func)
        previous, lane.in_higher_order = lane.in_higher_order, True
        try:
            return lane.run_function(func, function, args, kwargs)
        finally:
            lane.in_higher_order = previous


class DispatchMode(ThreadDispatchMode):
    """Sees the kernels under each op, and those that run with no op above them."""

    supports_higher_order_operators = True

    def __init__(self, lane: Lane) -> None:
        self._lane = lane

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Args = (), kwargs: Kwargs | None = None
    ) -> Any:
        lane, kwargs = self._lane, kwargs or {}
        if lane.paused or lane.session.is_closed:
            return func(*args, **kwargs)
        if type(func) is not OpOverload and isinstance(func, HigherOrderOperator):
            return self._run_higher_order(func, args, kwargs)
        effects = effects_of(func)
        with DisableTorchFunction():
            if effects.is_metadata:
                return func(*args, **kwargs)
            if effects.is_composite and not types and _are_dense(args):
                with self:
                    return func._op_dk(DispatchKey.CompositeImplicitAutograd, *args, **kwargs)
            if lane.step is None:
                return lane.run_lone_kernel(func, effects, args, kwargs)
            return lane.run_kernel(lane.step, effects, args, kwargs)

    def lifted(self, func: Any) -> Any:
        """Return `func` made to run with this mode off."""

        def run(*args: Any, **kwargs: Any) -> Any:
            self.__exit__()
            try:
                return func(*args, **kwargs)
            finally:
                self.__enter__()

        return run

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


def _are_dense(args: Args) -> bool:
    return not any(
        tensor.layout is not torch.strided or tensor.is_nested or tensor.is_quantized
        for tensor in operand_tensors(args)
    )
