"""Compares two documents on the facts that both hold, so that an upgrade alone is no change.

`same_graph` decides whether anything differs. The diff describes differences with the same
functions, so the two cannot disagree.
"""

import math
from collections.abc import Mapping
from operator import eq
from typing import Any

from catalog.graph.document import DIMENSIONS, Document, Module, Op, Tensor
from catalog.graph.format import canonical
from catalog.graph.format.across_versions import as_version_1_saw

# By name, a value in the first document and in the second.
Differences = dict[str, tuple[Any, Any]]

# Devices and library versions round a computed table differently.
_CHECKSUM_TOLERANCE = 1e-6
# Version 1 could lose the arguments of an op that was given a list of tensors.
_TAKE_LISTS = frozenset(
    {"cat", "stack", "getitem", "setitem", "index_put", "index_put_", "einsum", "pad_sequence"}
    | {"lstm", "gru", "rnn_tanh", "rnn_relu", "gradient", "histogramdd"}
)


class Facts:
    """The differences between parts of two documents, in what both recorded."""

    def __init__(self, first: Document, second: Document) -> None:
        if min(first.version, second.version) > 1:
            first, second = map(canonical.in_signature_order, (first, second))
        elif first.version > second.version:
            first = as_version_1_saw(first, second)
        elif second.version > first.version:
            second = as_version_1_saw(second, first)
        self.first, self.second = first, second
        self._tensors = [{t.name: t for t in each.tensors} for each in (first, second)]
        self._differentiated = [
            {id(each.ops[node.op]) for node in each.backward.ops if node.op is not None}
            for each in (first, second)
            if each.backward
        ]

    def settings(self, before: Module, after: Module) -> Differences:
        """Compare two modules' settings, and their configs where both have one."""
        found = _differences(canonical.settings(before), canonical.settings(after))
        if before.config and after.config and before.config != after.config:
            fields = _differences(canonical.config(before), canonical.config(after))
            found |= {f"config.{key}": values for key, values in fields.items()}
        return canonical.without(found, before.volatile, after.volatile)

    def recorded_arguments(self, op: Op) -> dict[str, Any]:
        """Return all of an op's arguments, or beside version 1 those that were written out."""
        is_complete = min(self.first.version, self.second.version) > 1
        return (op.all_arguments or {}) if is_complete else op.arguments

    def arguments(self, before: Op, after: Op) -> Differences:
        if _lost_arguments(before) or _lost_arguments(after):
            return {}
        old, new = self.recorded_arguments(before), self.recorded_arguments(after)
        if old == new and before.name == after.name:
            return {}
        found = _differences(
            canonical.arguments(before, old, self._tensors[0]),
            canonical.arguments(after, new, self._tensors[1]),
        )
        if canonical.op_name(after) in ("reshape", "to"):
            return {} if before.volatile or after.volatile else found
        # `dim=-1` is no change when the tensor gains a dimension.
        unedited = [*DIMENSIONS] if before.arguments == after.arguments else None
        filled = {key: (old.get(key, a), new.get(key, b)) for key, (a, b) in found.items()}
        return canonical.without(filled, before.volatile, after.volatile, unedited)

    def has_varying_size(self, before: Op, after: Op) -> bool:
        """Say whether other weights alone could give an op's result another size."""
        return any(
            op.volatile or any(tensors[name].dynamic_dims for name in op.outputs)
            for op, tensors in zip((before, after), self._tensors, strict=True)
        )

    def is_differentiated(self, before: Op, after: Op) -> bool:
        """Say whether two ops' `grad_enabled` is known, and gradients pass through either."""
        if len(self._differentiated) < 2 or None in (before.grad_enabled, after.grad_enabled):
            return False
        return id(before) in self._differentiated[0] or id(after) in self._differentiated[1]

    def output_names(self) -> tuple[list[str], list[str]]:
        """Return each document's names for its outputs, if both have them."""
        old, new = self.first.named_outputs, self.second.named_outputs
        if old is None or new is None:
            return [], []
        return [output.name for output in old], [output.name for output in new]

    def unreached(self) -> tuple[set[str], set[str]]:
        """Return each document's parameters without a gradient, if both judged that alike."""
        old, new = self.first.backward, self.second.backward
        if old is None or new is None or (old.loss is None) != (new.loss is None):
            return set(), set()
        hidden = {*old.hidden, *new.hidden}
        return set(old.unreached) - hidden, set(new.unreached) - hidden

    def same_graph(self) -> bool:
        first, second = self.first, self.second
        old, new = canonical.skeleton(first), canonical.skeleton(second)
        a, b = self._tensors
        return (
            old.form == new.form
            and eq(*self.unreached())
            and eq(*self.output_names())
            and not any(map(self.settings, first.modules, second.modules))
            and not any(values_differ(tensor, b[name]) for name, tensor in a.items() if name in b)
            and all(map(self._same_op, old.ops, new.ops))
        )

    def _same_op(self, before: Op, after: Op) -> bool:
        """Compare what the skeleton leaves out, for two ops at the same place in it."""
        a, b = self._tensors
        if before.grad_enabled != after.grad_enabled and self.is_differentiated(before, after):
            return False
        # The model's inputs and weights are alike, so other shapes follow from a varying size.
        if _shapes(a, before.inputs) != _shapes(b, after.inputs):
            return canonical.op_name(after) == "reshape" or not self.arguments(before, after)
        return not self.arguments(before, after) and (
            after.name in canonical.MOVES
            or _shapes(a, before.outputs) == _shapes(b, after.outputs)
            or self.has_varying_size(before, after)
        )


def same_graph(first: Document, second: Document) -> bool:
    """Say whether two documents describe the same model and run, whatever their versions."""
    return Facts(first, second).same_graph()


def values_differ(before: Tensor, after: Tensor) -> bool:
    """Compare the values of two buffers of one shape and dtype, where both are known."""
    old, new = before.checksum, after.checksum
    if not old or not new or (before.shape, before.dtype) != (after.shape, after.dtype):
        return False
    if not before.dtype.startswith(("float", "bfloat", "complex")):
        return old != new
    # A sum whose terms cancel is only as exact as the largest sum.
    slack = _CHECKSUM_TOLERANCE * max(map(abs, old))
    return not all(math.isclose(a, b, abs_tol=slack) for a, b in zip(old, new, strict=False))


def _shapes(tensors: Mapping[str, Tensor], names: list[str]) -> list[str]:
    return sorted(str(tensors[name].shape) for name in names)


def _lost_arguments(op: Op) -> bool:
    is_empty = op.all_arguments is None and not op.arguments and len(op.inputs) > 1
    return is_empty and (canonical.op_name(op) in _TAKE_LISTS or op.name.startswith("_foreach"))


def _differences(old: dict[str, Any], new: dict[str, Any]) -> Differences:
    if old == new:
        return {}
    absent = object()
    return {
        key: (old.get(key), new.get(key))
        for key in {**old, **new}
        if old.get(key, absent) != new.get(key, absent)
    }
