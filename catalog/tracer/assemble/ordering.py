"""Puts the ops and calls of several threads in one order that does not depend on timing."""

import heapq
from collections import defaultdict

from catalog.tracer.recorder import ThreadRecorder
from catalog.tracer.records import CallRecord, OpRecord


def ordered_calls(recorders: list[ThreadRecorder]) -> list[CallRecord]:
    """Return every call, each after the one that made it."""
    if len(recorders) == 1:
        return recorders[0].calls
    keyed = [
        ((*recorder.key, call.position - 0.75), call)
        for recorder in recorders
        for call in recorder.calls
    ]
    return [call for _, call in sorted(keyed, key=lambda pair: pair[0])]


def ordered_ops(recorders: list[ThreadRecorder]) -> list[OpRecord]:
    """Return every op. A thread's ops come where it was started, or once they can run."""
    if len(recorders) == 1:
        return recorders[0].ops
    keys = {}
    needs: dict[OpRecord, set[OpRecord]] = {}
    for recorder in recorders:
        ops = list(recorder.ops)
        for position, op in enumerate(ops):
            keys[op] = (*recorder.key, position)
            producers = {value.op for value in (*op.inputs, *op.reads) if value.op}
            needs[op] = (producers | set(ops[position - 1 : position])) - {op}
    followers = defaultdict(list)
    for op, needed in needs.items():
        needed.intersection_update(keys)
        for earlier in needed:
            followers[earlier].append(op)

    by_key = {key: op for op, key in keys.items()}
    ready = sorted(keys[op] for op, needed in needs.items() if not needed)
    order = []
    while ready:
        op = by_key[heapq.heappop(ready)]
        order.append(op)
        for follower in followers[op]:
            needs[follower].remove(op)
            if not needs[follower]:
                heapq.heappush(ready, keys[follower])
    return order
