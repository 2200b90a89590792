"""Puts the steps and calls of several threads in one order that does not depend on timing."""

import heapq
from collections import defaultdict

from catalog.tracer.lane import Lane
from catalog.tracer.log import Call, Step


def ordered_calls(lanes: list[Lane]) -> list[Call]:
    """Return every call, each after the one that made it."""
    if len(lanes) == 1:
        return lanes[0].calls
    keyed = [((*lane.key, call.position - 0.75), call) for lane in lanes for call in lane.calls]
    return [call for _, call in sorted(keyed, key=lambda pair: pair[0])]


def ordered_steps(lanes: list[Lane]) -> list[Step]:
    """Return every step. A thread's steps come where it was started, or once they can run."""
    if len(lanes) == 1:
        return lanes[0].steps
    keys = {}
    needs: dict[Step, set[Step]] = {}
    for lane in lanes:
        steps = list(lane.steps)
        for position, step in enumerate(steps):
            keys[step] = (*lane.key, position)
            makers = {value.step for value in (*step.inputs, *step.reads) if value.step}
            needs[step] = (makers | set(steps[position - 1 : position])) - {step}
    followers = defaultdict(list)
    for step, needed in needs.items():
        needed.intersection_update(keys)
        for earlier in needed:
            followers[earlier].append(step)

    by_key = {key: step for step, key in keys.items()}
    ready = sorted(keys[step] for step, needed in needs.items() if not needed)
    order = []
    while ready:
        step = by_key[heapq.heappop(ready)]
        order.append(step)
        for follower in followers[step]:
            needs[follower].remove(step)
            if not needs[follower]:
                heapq.heappush(ready, keys[follower])
    return order
