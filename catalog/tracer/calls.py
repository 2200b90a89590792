"""Notes each call of a module, and gives what a layer passes through a value of its own."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch._C import DisableTorchFunction

from catalog.tracer.containers import (
    Args,
    Kwargs,
    attributes_of,
    labelled_tensors,
    objects_in,
    replace_tensors,
)
from catalog.tracer.lane import Lane
from catalog.tracer.log import Call, Leak, Step
from catalog.tracer.source_lines import current_line
from catalog.tracer.values import physical


def run_call(
    lane: Lane, module: nn.Module, forward: Callable[..., Any], args: Args, kwargs: Kwargs
) -> Any:
    """Run `forward` as a call of `module`."""
    if lane.step is not None:
        return _run_inside_op(lane, lane.step, module, forward, args, kwargs)
    parent = lane.call
    keeps = parent.keeps or id(module) in lane.session.kept_modules
    call = lane.call = Call(module, parent, len(lane.steps), keeps)
    parent.has_children = True
    lane.calls.append(call)
    try:
        result = forward(*args, **kwargs)
        is_outermost = parent.parent is None
        if call.has_children and not is_outermost:
            return result
        lane.paused = True
        try:
            with DisableTorchFunction():
                if not call.has_children:
                    result = _hand_out(lane, call, result, args, kwargs)
                if is_outermost:
                    lane.session.note_returned(call, [t for _, t in labelled_tensors(result)])
        finally:
            lane.paused = False
        return result
    finally:
        lane.call = parent


def _run_inside_op(
    lane: Lane,
    step: Step,
    module: nn.Module,
    forward: Callable[..., Any],
    args: Args,
    kwargs: Kwargs,
) -> Any:
    if torch._C._current_graph_task_id() != -1:  # A checkpoint's second run is no call.
        return forward(*args, **kwargs)
    if lane.in_higher_order or torch._C._is_torch_function_all_disabled():
        detail = f"{step.name} calls a {type(module).__name__} from inside a kernel"
        lane.session.leaks.append(Leak("unseen_call", step.call, step.source, detail))
        return forward(*args, **kwargs)
    lane.add(step)
    lane.step = None
    try:
        with lane.function_mode:
            return run_call(lane, module, forward, args, kwargs)
    finally:
        lane.step = Step(step.name, step.call, step.source)


def _hand_out(lane: Lane, call: Call, result: Any, args: Args, kwargs: Kwargs) -> Any:
    """Make every tensor that a layer returns one of its own making."""

    def own(tensor: Tensor) -> Tensor:
        value = lane.values.unchanged(tensor) or lane.values.current(physical(tensor))
        if value.step is None or value.step.call is not call:
            tensor = _pass_through(lane, call, tensor)
            value = lane.values.current(physical(tensor))
        # Readers must not look through a layer's view to what lies under it.
        value.under = None
        call.returned.append(value)
        return tensor

    if isinstance(result, Tensor):
        return own(result)
    # A layer that works on a container it was given, such as a cache, must give back that very one.
    given = (*args, *kwargs.values())
    ran_ops = call.last_step is not None
    shared = frozenset(id(item) for item in given if ran_ops and not isinstance(item, tuple))
    result = replace_tensors(result, own, shared)
    if objects := objects_in(result):
        theirs = {id(item) for item in objects_in(given)}
        _hand_out_attributes(lane, [item for item in objects if id(item) not in theirs], given, own)
        for item in () if ran_ops else objects:
            if id(item) in theirs and any(labelled_tensors(item)):
                detail = f"passes a {type(item).__name__} through, so its readers seem to bypass it"
                lane.session.leaks.append(Leak("unseen_call", call, current_line(), detail))
    return result


def _hand_out_attributes(
    lane: Lane, objects: list[Any], given: Args, own: Callable[[Tensor], Tensor]
) -> None:
    """Do the same, in place, for objects of the layer's own, such as a distribution."""
    arguments = {id(tensor) for _, tensor in labelled_tensors(given)}

    def own_if_passing(tensor: Tensor) -> Tensor:
        # The object may outlive the trace, so the weights and constants in it stay as they are.
        value = lane.values.known(physical(tensor))
        is_passing = id(tensor) in arguments or (value is not None and value.step is not None)
        return own(tensor) if is_passing and not isinstance(tensor, nn.Parameter) else tensor

    shared = frozenset(map(id, given))
    for item in objects:
        for name, held in attributes_of(item):
            if (new := replace_tensors(held, own_if_passing, shared)) is not held:
                object.__setattr__(item, name, new)


def _pass_through(lane: Lane, call: Call, tensor: Tensor) -> Tensor:
    """Return another object for the same memory, so that its readers can be told apart."""
    step = call.last_step
    if step is None:
        step = Step("identity", call, current_line())
        lane.add(step)
    listed = list(step.inputs)
    taken = lane.take(step, [tensor])
    if step.inputs[-1] in listed:
        step.inputs.pop()

    twin = _alias(tensor)
    lane.give(step, [twin], taken)
    value = step.outputs[-1]
    lane.values.passed_through[value] = twin.grad_fn._sequence_nr() if twin.grad_fn else None
    return twin


def _alias(tensor: Tensor) -> Tensor:
    if not tensor.requires_grad:
        twin = tensor.detach()
    else:
        # The input kept its gradient through this layer even under no_grad, so the twin does too.
        with torch.enable_grad():
            has_views = tensor.layout is torch.strided and not tensor.is_nested
            twin = torch.ops.aten.alias.default(tensor) if has_views else tensor.clone()
    if type(twin) is not type(tensor) and not isinstance(tensor, nn.Parameter):
        with torch.enable_grad():
            twin = twin.as_subclass(type(tensor))
    if not isinstance(tensor, nn.Parameter):
        vars(twin).update(vars(tensor))
    return twin
