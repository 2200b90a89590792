"""Records each call of a module, with its arguments and results."""

from collections.abc import Callable
from types import FrameType
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from catalog.tracer import _torch
from catalog.tracer._torch import DisableTorchFunction, unwrap_functorch
from catalog.tracer.containers import (
    Args,
    Kwargs,
    attributes_of,
    contained_tensors,
    labelled_tensors,
    objects_in,
    replace_tensors,
)
from catalog.tracer.recorder import ThreadRecorder, TraceState
from catalog.tracer.records import CallRecord, OpRecord, UnwatchedCall, Value
from catalog.tracer.source_lines import RUN_MODEL_CODE, current_line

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
            for label, value in _values_in(recorder, argument):
                call.inputs.append((key, label, value))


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


def own_results(
    recorder: ThreadRecorder, call: CallRecord, result: Any, args: Args, kwargs: Kwargs
) -> Any:
    """Return a layer's result, with an alias in the place of each tensor that it did not make.

    So a layer that passes a tensor through is on the branch that uses its result, and on no other:

        h = a(x)
        b(identity(h))    # `identity` feeds `b`
        c(h)              # `a` feeds `c`, although `identity` returned this very tensor
    """
    values = recorder.values

    def own(tensor: Tensor) -> Tensor:
        value = values.unchanged(tensor) or values.current(unwrap_functorch(tensor))
        if value.op is None or value.op.call is not call:
            tensor = _pass_through(recorder, call, tensor)
            value = values.current(unwrap_functorch(tensor))
        # Readers depend on the layer's view, and not on the writes beneath it.
        value.view_base = None
        call.returned.append(value)
        return tensor

    if isinstance(result, Tensor):
        return own(result)
    # A layer must give back the very container that it keeps, or was given and works on, such as a
    # cache. Its caller may go on to change it.
    given = (*args, *kwargs.values())
    ran_ops = call.last_op is not None
    kept = (*vars(call.module).values(), *(given if ran_ops else ()))
    shared = frozenset(id(item) for item in kept if not isinstance(item, tuple))
    result = replace_tensors(result, own, shared)
    if objects := objects_in(result):
        theirs = {id(item) for item in objects_in(given)}
        _own_attributes(recorder, [item for item in objects if id(item) not in theirs], given, own)
        for item in () if ran_ops else objects:
            if id(item) in theirs and any(labelled_tensors(item)):
                detail = f"passes a {type(item).__name__} through, so its readers seem to bypass it"
                recorder.report_unseen_call(current_line(), detail)
    return result


def take_back_parameters(state: TraceState, module: nn.Module) -> None:
    """Let a module read its own parameters as weights, though a layer has returned them."""
    for parameter in _torch.parameters_of(module).values():
        if value := state.returned_parameters.pop(id(parameter), None):
            state.values.bind(parameter, value)


def _own_attributes(
    recorder: ThreadRecorder, objects: list[Any], given: Args, own: Callable[[Tensor], Tensor]
) -> None:
    """Do the same, in place, for objects that the layer made, such as a distribution."""
    arguments = {id(tensor) for _, tensor in labelled_tensors(given)}

    def own_if_passing(tensor: Tensor) -> Tensor:
        # The object may outlive the trace, so the weights and constants in it stay as they are.
        value = recorder.values.known(unwrap_functorch(tensor))
        is_passing = id(tensor) in arguments or (value is not None and value.op is not None)
        return own(tensor) if is_passing and not isinstance(tensor, nn.Parameter) else tensor

    shared = frozenset(map(id, given))
    for item in objects:
        for name, held in attributes_of(item):
            if (new := replace_tensors(held, own_if_passing, shared)) is not held:
                object.__setattr__(item, name, new)


def _pass_through(recorder: ThreadRecorder, call: CallRecord, tensor: Tensor) -> Tensor:
    """Make `tensor` a result of the call's last op."""
    state = recorder.state
    op = call.last_op
    if op is None:
        op = OpRecord("identity", call, current_line())
        recorder.add(op)
    listed = list(op.inputs)
    inputs = recorder.record_inputs(op, [tensor])
    passed = op.inputs[-1]
    if passed in listed:
        op.inputs.pop()

    if state.only_watches and isinstance(tensor, nn.Parameter):
        # An optimizer or a hook needs the very object, so that holds the new value for now.
        state.returned_parameters.setdefault(id(tensor), passed)
        state.values.register_result(tensor, op, inputs)
        alias: Tensor = tensor
    else:
        alias = _alias(tensor, state.only_watches)
    recorder.record_outputs(op, [alias], inputs)
    node = alias.grad_fn
    state.values.passed_through[op.outputs[-1]] = _torch.sequence_number(node) if node else None
    return alias


def _alias(tensor: Tensor, only_watches: bool) -> Tensor:
    """Return another object for the same memory, with the same gradients and tangents."""
    # A wrapper of vmap's says that it needs no gradient even when the tensor under it does. And
    # a later in-place op can give one to a tensor that has none, and so to all of its views.
    is_differentiable = (
        tensor.requires_grad
        or unwrap_functorch(tensor) is not tensor
        or _torch.in_dual_level()
        or (only_watches and torch.is_grad_enabled() and tensor.is_floating_point())
    )
    has_views = tensor.layout is torch.strided and not tensor.is_nested
    # The input kept its gradient through this layer even under no_grad, so the alias does too.
    with torch.enable_grad():
        if has_views and is_differentiable:
            alias = torch.ops.aten.alias.default(tensor)
        else:
            alias = tensor.clone() if tensor.requires_grad else tensor.detach()
        if not isinstance(tensor, nn.Parameter):
            if type(alias) is not type(tensor):
                alias = alias.as_subclass(type(tensor))
            vars(alias).update(vars(tensor))
    return alias  # type: ignore[no-any-return]


_RUN_CALL_CODE = run_call.__code__
_MODULE_CALL_CODE = _torch.CALL_CODE


def check_caller(recorder: ThreadRecorder, frame: FrameType | None, source: str | None) -> None:
    """Note a module that is no part of the model, and report one that was reached past its wrapper.

    A method that was bound before the trace misses the wrapper, as does `Class.forward(module, x)`.
    """
    state = recorder.state
    forward_codes = state.forward_codes
    while frame is not None:
        code, caller = frame.f_code, frame.f_back
        if code is _RUN_CALL_CODE or code is RUN_MODEL_CODE:
            return
        if id(code) in forward_codes or code is _MODULE_CALL_CODE:
            if caller is not None and caller.f_code is _RUN_CALL_CODE:
                return
            module = frame.f_locals.get(code.co_varnames[0])
            if state.modules.get(id(module)) is recorder.call.module:
                return
            if id(module) not in state.modules:
                if isinstance(module, nn.Module) and id(module) not in state.unwatched:
                    _note_unwatched(recorder, module, source)
            elif code is not _MODULE_CALL_CODE:  # There it is one of the module's hooks.
                detail = f"the forward of a {type(module).__name__} was reached past its module"
                recorder.report_unseen_call(source, detail)
                return
        frame = caller


def _note_unwatched(recorder: ThreadRecorder, module: nn.Module, source: str | None) -> None:
    with recorder.pause(), _torch.DisableTorchFunction():
        weights = [
            (weight, recorder.values.current(_torch.unwrap_functorch(weight)))
            for weight in _torch.parameters_of(module).values()
            if weight is not None and not is_lazy(weight)
        ]
    recorder.state.unwatched[id(module)] = UnwatchedCall(module, recorder.call, source, weights)
