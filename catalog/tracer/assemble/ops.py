"""Turns op records into the document's ops, in an order that does not depend on timing."""

import heapq
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from catalog.graph import document as doc
from catalog.tracer.assemble.calls import CallTree
from catalog.tracer.assemble.modules import ModuleTree
from catalog.tracer.assemble.tensors import TensorTable
from catalog.tracer.dataflow.non_dispatch import numbers_in
from catalog.tracer.dataflow.sizes import DynamicSize
from catalog.tracer.recorder import ThreadRecorder
from catalog.tracer.records import BlindSpotCandidate, CallRecord, OpRecord, Value
from catalog.tracer.restore.modules import ModuleState

_NONE: frozenset[float] = frozenset()
_SLICE = re.compile(r"-?\d*:-?\d*(:-?\d+)?")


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


def settle_reads(
    ops: list[OpRecord], calls: list[CallRecord], call_tree: CallTree, results: list[Value]
) -> None:
    """Drop the reads of unused views, and list each value that is taken among its op's outputs."""
    live = {value for call in calls for value in call.returned}
    live.update(results)
    taken = set(results)
    for op in reversed(ops):
        reads = op.reads = {value for value in op.reads if value.op is not op}
        if not op.only_views or not live.isdisjoint(op.outputs):
            live |= reads
        elif call_tree.in_layer(op.call):
            # A view that nothing reads, such as the target of an overwrite, uses no values.
            reads = op.reads = {value for value in reads if value.op and value.op.call is op.call}
        taken |= reads
        taken.update(op.inputs)
    listed = {value for op in ops for value in op.outputs}
    for value in sorted(taken - listed, key=lambda value: value.serial):
        if value.op is not None:
            value.op.outputs.append(value)


def describe_op(op: OpRecord, call_tree: CallTree, tensors: TensorTable) -> doc.Op:
    module, number, route = call_tree.places[op.call]
    inputs = tensors.names(op.inputs)
    reads = None if op.reads == set(op.inputs) else tensors.sorted_names(op.reads)
    outputs, output_bytes = [], 0
    views: dict[str, str] = {}
    writes: dict[str, str] = {}
    for value in op.outputs:
        if value.op is not op:
            continue
        tensor = tensors.add(value, "activation")
        outputs.append(tensor.name)
        is_new = value.storage.origin.op is op
        if not is_new and (base := _base_of(value, op, tensors)) is not None:
            is_written = any(write.storage is value.storage for write in op.written)
            (writes if is_written else views)[tensor.name] = base
        # A view takes no memory, and a written value counts as new.
        if (is_new or op.written) and None not in tensor.shape:
            output_bytes += math.prod(value.shape) * value.dtype.itemsize
    written, complete, input_order, subscript = op.arguments
    return doc.Op(
        op.name,
        module.path,
        number,
        inputs,
        outputs,
        reads,
        written.copy(),
        op.aten,
        0 if op.differentiates else op.flops,
        output_bytes,
        op.source,
        None if route == module.path else route,
        all_arguments=complete.copy(),
        # A layer's last op gains an input for each tensor that the layer passes through.
        input_order=input_order if input_order and len(input_order) == len(inputs) else None,
        views=views,
        writes=writes,
        escapes=op.escapes,
        # Autograd switches gradients off inside a custom function, and supplies them itself.
        grad_enabled=op.grad_enabled or op.in_custom_function,
        differentiates=op.differentiates,
        backward_flops=op.flops if op.differentiates else 0,
        index=subscript and subscript.copy(),
        vmap_levels=op.vmap_levels,
    )


def _base_of(value: Value, op: OpRecord, tensors: TensorTable) -> str | None:
    """Return the first tensor in a value's storage, or else the input that lies in it."""
    storage = value.storage
    for base in (storage.origin, *(v for v in op.inputs if v.storage is storage)):
        if base is not value and (tensor := tensors.by_value.get(base)):
            return tensor.name
    return None


def add_totals(ops: list[doc.Op], tree: ModuleTree) -> None:
    """Give each module the sums over its ops and those below it. A shared one has several names."""
    flops, uncounted, output_bytes = (dict.fromkeys(tree.by_name, 0) for _ in range(3))
    for op in ops:
        name = op.via or op.module
        output_bytes[name] += op.output_bytes
        if op.flops is None:
            uncounted[name] += 1
        else:
            flops[name] += op.flops
    # Children are named after their parents, so each total is complete before it is passed up.
    for name, module in reversed(tree.by_name.items()):
        module.flops += flops[name]
        module.uncounted_ops += uncounted[name]
        module.output_bytes += output_bytes[name]
        if name:
            parent = tree.parents[name]
            flops[parent] += flops[name]
            uncounted[parent] += uncounted[name]
            output_bytes[parent] += output_bytes[name]


def mark_sizes_read(candidates: list[BlindSpotCandidate], sizes: dict[Value, DynamicSize]) -> None:
    """Count a size that data decided, and that Python read, as an escape from its op."""
    for value in {found.measured for found in candidates}:
        if value is not None and value.op is not None:
            lengths = [value.shape[dim] or 0 for dim in sizes[value].dims]
            value.op.escapes = True
            value.op.escaped_numbers += (*lengths, math.prod(n or 0 for n in value.shape))


def mark_volatile(
    records: list[OpRecord], ops: list[doc.Op], before: dict[int, ModuleState]
) -> None:
    """Mark the arguments that vary from run to run: numbers from tensors, and counters.

    Python's arithmetic cannot be followed, so this goes by the numbers themselves. An argument is
    volatile if it equals a number that escaped earlier, or a counter of its module. So is any float
    in a call that has had an escape. A literal in the calling code and a fixed setting are not.
    """
    counters = {key: held.changed_numbers for key, held in before.items() if held.changed_numbers}
    escaped: set[float] = set()
    calls_with_escapes: set[CallRecord] = set()
    for record, op in zip(records, ops, strict=True):
        own_counters = counters.get(id(record.call.module), _NONE) if counters else _NONE
        if op.arguments and (escaped or own_counters):
            fixed = {*numbers_in(record.caller.co_consts)} if record.caller else set()
            fixed |= {*numbers_in([*vars(record.call.module).values()])} - own_counters
            may_be_derived = record.call in calls_with_escapes
            given = {
                number
                for argument in op.arguments.values()
                for number in _numbers(argument)
                if number not in fixed
                and (
                    number in escaped
                    or number in own_counters
                    or (may_be_derived and isinstance(number, float))
                )
            }
            arguments = [*op.arguments.items(), *(op.all_arguments or {}).items()] if given else []
            op.volatile = sorted(
                {
                    k
                    for k, v in arguments
                    if k not in doc.DIMENSIONS and not given.isdisjoint(_numbers(v))
                }
            )
        if record.escaped_numbers:
            escaped.update(record.escaped_numbers)
            calls_with_escapes.add(record.call)


def _numbers(argument: Any) -> Iterator[float]:
    if isinstance(argument, list):
        for item in argument:
            yield from _numbers(item)
    elif isinstance(argument, str) and _SLICE.fullmatch(argument):
        yield from map(int, filter(None, argument.split(":")))
    else:
        yield from numbers_in(argument)
