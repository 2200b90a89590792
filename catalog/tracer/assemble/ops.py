"""Turns op records into the document's ops, and adds up each module's totals."""

import math
from collections import defaultdict

from catalog.graph import document as doc
from catalog.tracer.assemble.calls import CallTree
from catalog.tracer.assemble.modules import ModuleTree
from catalog.tracer.assemble.tensors import TensorTable
from catalog.tracer.records import CallRecord, OpRecord, Value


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
            output_bytes += math.prod(value.shape) * value.dtype.itemsize  # type: ignore[arg-type]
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
    totals: dict[str, list[int]] = defaultdict(lambda: [0, 0, 0])
    for op in ops:
        total = totals[op.via or op.module]
        total[0] += op.flops or 0
        total[1] += op.flops is None
        total[2] += op.output_bytes
    for name, (flops, uncounted, output_bytes) in totals.items():
        for module in tree.ancestors(name):
            module.flops += flops
            module.uncounted_ops += uncounted
            module.output_bytes += output_bytes
