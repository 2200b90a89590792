"""Records each call of a module, with its arguments and results."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from catalog.tracer import _torch
from catalog.tracer._torch import DisableTorchFunction
from catalog.tracer.containers import Args, Kwargs, contained_tensors, labelled_tensors
from catalog.tracer.intercept.pass_through import own_results, take_back_parameters
from catalog.tracer.recorder import ThreadRecorder
from catalog.tracer.records import CallRecord, OpRecord, Value

# Text is left out, since it is often the user's data.
_PLAIN = frozenset({int, float, bool})


def run_call(
    recorder: ThreadRecorder,
    module: nn.Module,
    forward: Callable[..., Any],
    args: Args,
    kwargs: Kwargs,
) -> Any:
    """Run `forward` as a call of `module`."""
    if recorder.op is not None:
        return _run_inside_op(recorder, recorder.op, module, forward, args, kwargs)
    state, parent = recorder.state, recorder.call
    keeps = parent.keeps or id(module) in state.kept_modules
    call = CallRecord(module, parent, len(recorder.ops), keeps)
    parent.has_children = True
    if state.returned_parameters:
        take_back_parameters(state, module)
    _record_arguments(recorder, call, args, kwargs)
    recorder.calls.append(call)
    recorder.call = call
    try:
        result = forward(*args, **kwargs)
        recorder.paused = True
        try:
            with DisableTorchFunction():
                if not call.has_children:
                    result = own_results(recorder, call, result, args, kwargs)
                if parent is state.outermost and state.only_watches:
                    found = labelled_tensors(result, closures=True)
                    state.returned[call] = [state.output_of(*labelled) for labelled in found]
        finally:
            recorder.paused = False
        call.outputs = _values_in(recorder, result)
        return result
    finally:
        recorder.call = parent


def _record_arguments(
    recorder: ThreadRecorder, call: CallRecord, args: Args, kwargs: Kwargs
) -> None:
    key: Any
    for key, argument in (*enumerate(args), *kwargs.items()) if kwargs else enumerate(args):
        if type(argument) in _PLAIN:
            call.arguments = (call.arguments or {}) | {key: argument}
        elif argument is not None:
            call.inputs.append((key, _values_in(recorder, argument)))


def _values_in(recorder: ThreadRecorder, held: Any) -> list[tuple[str, Value]]:
    found = []
    for label, tensor in (("", held),) if isinstance(held, Tensor) else contained_tensors(held):
        value = recorder.values.unchanged(tensor)
        if value is None:
            if is_lazy(tensor):
                continue
            with recorder.pause(), DisableTorchFunction():
                value = recorder.values.current(_torch.unwrap_functorch(tensor))
        found.append((label, value))
    return found


def _run_inside_op(
    recorder: ThreadRecorder,
    op: OpRecord,
    module: nn.Module,
    forward: Callable[..., Any],
    args: Args,
    kwargs: Kwargs,
) -> Any:
    """Run a module that a torch function calls. The op is split in two around it."""
    if _torch.in_backward_pass():  # A checkpoint's second run is no call.
        return forward(*args, **kwargs)
    if recorder.in_higher_order or _torch.is_torch_function_disabled():
        detail = f"{op.name} calls a {type(module).__name__} from inside a kernel"
        recorder.report_unseen_call(op.source, detail)
        return forward(*args, **kwargs)
    recorder.add(op)
    recorder.op = None
    try:
        with recorder.function_mode:
            return run_call(recorder, module, forward, args, kwargs)
    finally:
        recorder.op = OpRecord(op.name, op.call, op.source)
