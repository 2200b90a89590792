"""The two modes. They sort what torch shows them, and hand the ops to their thread's recorder."""

import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from catalog.tracer import _torch
from catalog.tracer._torch import DisableTorchFunction, HigherOrderOperator, OpOverload
from catalog.tracer.autograd import opens_checkpoint
from catalog.tracer.containers import Args, Kwargs, operand_tensors
from catalog.tracer.intercept.calls import check_caller
from catalog.tracer.ops.aten import Effects, Quirk, effects_of
from catalog.tracer.ops.functions import FUNCTIONS, Function, Kind, describe
from catalog.tracer.recorder import ThreadRecorder, current
from catalog.tracer.records import BlindSpotCandidate, OpRecord
from catalog.tracer.shared_context import SharedContext
from catalog.tracer.source_lines import current_line, line_of, model_frame

# Reading an enum's member is slow, and these are compared for each op.
_METADATA, _SIZE, _ONLY_ASKS = Kind.METADATA, Kind.SIZE, Quirk.METADATA


@contextmanager
def observing(recorder: ThreadRecorder) -> Iterator[None]:
    """Hand all that this thread runs to `recorder`."""
    dispatch_mode = DispatchMode(recorder)
    recorder.function_mode = FunctionMode(recorder, dispatch_mode)
    previous, current.recorder = current.recorder, recorder
    try:
        # An optimised script runs fused kernels that bypass the dispatcher.
        with (
            recorder.state.weightless,
            torch.jit.optimized_execution(False),
            recorder.function_mode,
            dispatch_mode,
        ):
            yield
    finally:
        current.recorder = previous


class DispatchMode(_torch.ThreadDispatchMode):
    """Sees the kernels under each op, and those that run with no op above them."""

    supports_higher_order_operators = True

    def __init__(self, recorder: ThreadRecorder) -> None:
        self._recorder = recorder

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Args = (), kwargs: Kwargs | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if type(func) is not OpOverload and isinstance(func, HigherOrderOperator):
            return self._run_higher_order(func, args, kwargs)
        effects = effects_of(func)
        if effects.is_random and (draws := self._recorder.state.draws) is not None:
            with draws.own_draw():
                return self._run(func, effects, types, args, kwargs)
        return self._run(func, effects, types, args, kwargs)

    def without_mode(self, func: Any) -> Any:
        """Return `func` made to run with this mode off."""

        def run(*args: Any, **kwargs: Any) -> Any:
            self.__exit__()
            try:
                return func(*args, **kwargs)
            finally:
                self.__enter__()

        return run

    def _run(self, func: Any, effects: Effects, types: Any, args: Args, kwargs: Kwargs) -> Any:
        recorder = self._recorder
        if recorder.paused or recorder.state.is_closed:
            return func(*args, **kwargs)
        with DisableTorchFunction():
            if effects.quirk is _ONLY_ASKS:
                return func(*args, **kwargs)
            if effects.is_composite and not types and _are_dense(args):
                with self:
                    return _torch.decompose(func, args, kwargs)
            if recorder.op is None:
                return recorder.run_lone_kernel(func, effects, args, kwargs)
            return recorder.run_kernel(recorder.op, effects, args, kwargs)

    def _run_higher_order(self, func: Any, args: Args, kwargs: Kwargs) -> Any:
        """Run an op that takes functions. It reads its operands, and all that they read."""
        recorder, op = self._recorder, self._recorder.op
        if op is None or recorder.paused or recorder.state.is_closed:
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

        op.only_views, op.flops = False, None
        for tensor in operand_tensors((*args, *kwargs.values())):
            recorder.values.read(tensor, op)
        return func(*observed(args), **kwargs)


class FunctionMode(TorchFunctionMode):
    """Sees each op as its author wrote it."""

    def __init__(self, recorder: ThreadRecorder, dispatch_mode: DispatchMode) -> None:
        self._recorder = recorder
        self._dispatch_mode = dispatch_mode

    def __torch_function__(
        self, func: Any, types: Any, args: Args = (), kwargs: Kwargs | None = None
    ) -> Any:
        recorder = self._recorder
        state = recorder.state
        function = FUNCTIONS.get(func) or describe(func)
        kind = function.kind
        if (
            state.dynamic_sizes
            and (kind is _SIZE or function.reveals_a_size)
            and not recorder.paused
        ):
            self._note_size_read(function, args, kwargs or {})
        if kind is _METADATA or kind is _SIZE or recorder.paused or state.is_closed:
            return func(*args, **kwargs) if kwargs else func(*args)
        if kind is not None:
            if kind is Kind.GRAD_MODE:
                return func(True if state.autograd and opens_checkpoint() else args[0])
            if kind is Kind.BRANCHES:
                condition, if_true, if_false, operands = args
                with self:  # As the `if` that it stands for, so that the modules in it are seen.
                    return (if_true if condition else if_false)(*operands)
        caller = sys._getframe().f_back
        frame = model_frame(caller)
        op = OpRecord(function.name, recorder.call, line_of(frame))
        if state.has_escaped_numbers and frame is not None:
            op.caller = frame.f_code
        check_caller(recorder, caller, op.source)
        del caller, frame  # They would keep the caller's tensors alive if the op raised.
        if kind is Kind.HIGHER_ORDER:
            return self._run_higher_order(op, func, function, args, kwargs or {})
        return recorder.run_function(op, func, function, args, kwargs or {})

    def _note_size_read(self, function: Function, args: Args, kwargs: Kwargs) -> None:
        """Report that Python reads a size which data decided."""
        recorder = self._recorder
        value = recorder.values.known(_torch.unwrap_functorch(args[0])) if args else None
        if value is None or (size := recorder.state.dynamic_sizes.get(value)) is None:
            return
        dim = (
            args[1] if len(args) > 1 else kwargs.get("dim", 0 if function.reveals_a_size else None)
        )
        if not isinstance(dim, int) or dim % len(value.shape) in size.dims:
            recorder.state.has_escaped_numbers = True
            recorder.state.candidates.append(
                BlindSpotCandidate(
                    "size", recorder.call, current_line(), function.name, size.sources, value
                )
            )

    def _run_higher_order(
        self, op: OpRecord, func: Any, function: Function, args: Args, kwargs: Kwargs
    ) -> Any:
        recorder = self._recorder
        if _torch.hides_from_modes(func):
            recorder.report_unseen_call(
                op.source, f"this release of torch hides what {op.name} runs"
            )
            func = self._dispatch_mode.without_mode(func)
        previous, recorder.in_higher_order = recorder.in_higher_order, True
        try:
            return recorder.run_function(op, func, function, args, kwargs)
        finally:
            recorder.in_higher_order = previous


def _are_dense(args: Args) -> bool:
    return not any(
        tensor.layout is not torch.strided or tensor.is_nested or tensor.is_quantized
        for tensor in operand_tensors(args)
    )


@SharedContext
@contextmanager
def following_threads() -> Iterator[None]:
    """Follow a trace into the threads that the model starts, and the tasks given to pools."""
    start, submit = threading.Thread.start, ThreadPoolExecutor.submit

    def traced_start(thread: threading.Thread) -> None:
        recorder = current.recorder
        if recorder is not None and not recorder.paused:
            run = _observed(recorder, thread.run)
            previous = {name: value for name, value in vars(thread).items() if name == "run"}

            def run_once() -> None:
                del vars(thread)["run"]
                vars(thread).update(previous)
                run()

            vars(thread)["run"] = run_once
        start(thread)

    def traced_submit(
        pool: ThreadPoolExecutor, work: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> Future[Any]:
        recorder = current.recorder
        if recorder is None or recorder.paused:
            return submit(pool, work, *args, **kwargs)
        # The task is followed and not the pool's threads, which may be older and serve others too.
        with recorder.pause():
            return submit(pool, _observed(recorder, work), *args, **kwargs)

    with ExitStack() as stack:
        for owner, name, plain, traced in (
            (threading.Thread, "start", start, traced_start),
            (ThreadPoolExecutor, "submit", submit, traced_submit),
        ):
            setattr(owner, name, traced)
            stack.callback(setattr, owner, name, plain)
        yield


def _observed(parent: ThreadRecorder, work: Callable[..., Any]) -> Callable[..., Any]:
    """Return `work` made ready to be recorded on another thread."""
    if parent.state.is_closed:
        return work
    recorder = parent.fork()

    def run(*args: Any, **kwargs: Any) -> Any:
        with observing(recorder):
            return work(*args, **kwargs)

    return run
