"""Whether a value depends on an input, on a parameter, or on a layer's output."""

from collections.abc import Iterable
from functools import cached_property

from catalog.tracer.assemble.calls import CallTree
from catalog.tracer.assemble.tensors import TensorTable
from catalog.tracer.ops.aten import CHECKS
from catalog.tracer.records import CallRecord, OpRecord, Value

# Bits of an int, which are quicker than a Flag.
INPUT, PARAMETER, LAYER_OUTPUT = 1, 2, 4
_BY_ROLE = {"input": INPUT, "parameter": PARAMETER}


class Lineage:
    def __init__(self, ops: list[OpRecord], call_tree: CallTree, tensors: TensorTable) -> None:
        self._ops = ops
        self._call_tree = call_tree
        self._tensors = tensors.by_value

    def of(self, values: Iterable[Value], reader: CallRecord) -> int:
        """Return what `values` depend on. A layer's own work is no output to that layer."""
        return self._combine(values, reader, self._by_op)

    @cached_property
    def _by_op(self) -> dict[OpRecord, int]:
        found: dict[OpRecord, int] = {}
        for op in self._ops:
            found[op] = 0 if op.name in CHECKS else self._combine(op.reads, op.call, found)
        return found

    def _combine(
        self, values: Iterable[Value], reader: CallRecord, by_op: dict[OpRecord, int]
    ) -> int:
        found = 0
        for value in values:
            op = value.op
            if op is not None:
                found |= by_op.get(op, 0)
                if op.call is not reader and self._call_tree.in_layer(op.call):
                    found |= LAYER_OUTPUT
            elif tensor := self._tensors.get(value):
                found |= _BY_ROLE.get(tensor.role, 0)
        return found
