"""Gives each tensor that a layer passes through a value of its own, so that the layer is on the
branch that uses its result and on no other."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from catalog.tracer import _torch
from catalog.tracer._torch import unwrap_functorch
from catalog.tracer.containers import (
    Args,
    Kwargs,
    attributes_of,
    labelled_tensors,
    objects_in,
    replace_tensors,
)
from catalog.tracer.recorder import ThreadRecorder
from catalog.tracer.records import CallRecord, OpRecord
from catalog.tracer.source_lines import current_line
from catalog.tracer.state import TraceState


def own_results(
    recorder: ThreadRecorder, call: CallRecord, result: Any, args: Args, kwargs: Kwargs
) -> Any:
    """Return a layer's result, with an alias in the place of each tensor that it did not make."""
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
