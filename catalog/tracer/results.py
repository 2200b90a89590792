"""Decides what the outputs of a `record` block are, since it returns nothing."""

import torch

from catalog.tracer.session import Result, Session


def recorded_results(session: Session) -> list[Result]:
    """Return what the model returned, each loss, and the ends of the block's own work.

    An end is the block's last value, or one that it still holds and that no op went on to use.
    """
    lane = session.lanes[0]
    results = [
        result
        for call, returned in session.returned.items()
        if call.module is session.model
        for result in returned
    ]
    made = {
        value: Result(value, [value], None)
        for step in lane.steps
        if step.call is session.outermost
        for value in step.outputs
    }
    made.update({r.value: r for returned in session.returned.values() for r in returned})
    used = {value for step in lane.steps if step.outputs for value in step.reads}
    with torch._C.DisableTorchFunction():
        held = {
            value: session.result_of(tensor)
            for tensor, value in session.values.alive()
            if value in made and value not in used
        }
    nodes = session.gradients.nodes if session.gradients else {}
    in_order = sorted(made, key=lambda value: value.serial)
    ends = [held[value] for value in in_order if value in held]
    if not session.losses:
        for value in ([v for v in in_order if v in nodes] or in_order)[-1:]:
            ends.append(Result(value, made[value].sources, nodes.get(value)))
    return results + session.losses + ends
