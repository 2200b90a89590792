"""Compares two documents on the facts that both hold, so that an upgrade alone is no change.

`same_graph` decides whether anything differs. The diff describes differences with the same
functions, so the two cannot disagree.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from catalog.graph.document import Document, Module, Op, Tensor
from catalog.graph.format import canonical

# By name, a value in the first document and in the second.
Differences = dict[str, tuple[Any, Any]]

# Devices and library versions round a computed table differently.
_CHECKSUM_TOLERANCE = 1e-6
# Version 1 could lose the arguments of an op that was given a list of tensors.
_TAKE_LISTS = frozenset(
    {"cat", "stack", "getitem", "setitem", "index_put", "index_put_", "einsum", "pad_sequence"}
    | {"lstm", "gru", "rnn_tanh", "rnn_relu", "gradient", "histogramdd"}
)
# The size of these ops' results depends on values, and so on weights.
_DATA_DEPENDENT = frozenset(
    {"nonzero", "argwhere", "masked_select", "unique", "unique_consecutive", "bincount", "nms"}
)


class Facts:
    """The differences between parts of two documents, in what both recorded."""

    def __init__(self, first: Document, second: Document) -> None:
        self.first, self.second = first, second
        self._tensors = [{t.name: t for t in each.tensors} for each in (first, second)]
        self._differentiated = [
            {id(each.ops[node.op]) for node in each.backward.ops if node.op is not None}
            for each in (first, second)
            if each.backward
        ]

    def settings(self, before: Module, after: Module) -> Differences:
        """Compare two modules' settings, and their configs where both have one."""
        found = _differences(before.settings, after.settings)
        if before.config and after.config and before.config != after.config:
            fields = _differences(canonical.config(before), canonical.config(after))
            found |= {f"config.{key}": values for key, values in fields.items()}
        return canonical.without(found, before.volatile, after.volatile)

    def arguments(self, before: Op, after: Op) -> Differences:
        """Compare all of two ops' arguments, or with version 1 those that were written out."""
        if _lost_arguments(before) or _lost_arguments(after):
            return {}
        is_complete = before.all_arguments is not None and after.all_arguments is not None
        old, new = ((is_complete and op.all_arguments) or op.arguments for op in (before, after))
        if old == new and before.name == after.name:
            return {}
        found = _differences(
            canonical.arguments(before, old, self._tensors[0]),
            canonical.arguments(after, new, self._tensors[1]),
        )
        if canonical.op_name(after) in ("reshape", "to"):
            return {} if before.volatile or after.volatile else found
        differing: Differences = {}
        for key, (a, b) in canonical.without(found, before.volatile, after.volatile).items():
            # As recorded, since `dim=-1` is no change when the tensor gains a dimension.
            if (values := (old.get(key, a), new.get(key, b)))[0] != values[1]:
                differing[key] = values
            elif (key in old) != (key in new) and max(len(before.inputs), len(after.inputs)) > 1:
                # Tensors are not among the arguments: `clamp(x, min=t)` records only `max=None`.
                differing[key] = (None, "a tensor") if key in old else ("a tensor", None)
        return differing

    def has_varying_size(self, before: Op, after: Op) -> bool:
        """Say whether other weights alone could give an op's result another size."""
        tensors = self._tensors[1]
        is_masked = after.name in ("getitem", "where") and (
            (after.name == "getitem" or len(after.inputs) == 1)
            and any(tensors[name].dtype == "bool" for name in after.inputs[-1:])
        )
        return is_masked or after.name in _DATA_DEPENDENT or bool(before.volatile or after.volatile)

    def switches_gradients(self, before: Op, after: Op) -> bool:
        """Say whether gradients pass through an op in one document and are off in the other."""
        modes = before.grad_enabled, after.grad_enabled
        if len(self._differentiated) < 2 or None in modes or modes[0] == modes[1]:
            return False
        return id(before) in self._differentiated[0] or id(after) in self._differentiated[1]

    def unreached(self) -> tuple[set[str], set[str]]:
        """Return each document's parameters without a gradient, if both judged that alike."""
        old, new = self.first.backward, self.second.backward
        if old is None or new is None or (old.loss is None) != (new.loss is None):
            return set(), set()
        hidden = {*old.hidden, *new.hidden}
        return set(old.unreached) - hidden, set(new.unreached) - hidden


def same_graph(first: Document, second: Document) -> bool:
    """Say whether two documents describe the same model and run, whatever their versions."""
    facts = Facts(first, second)
    first, second = facts.first, facts.second
    old, new = canonical.skeleton(first), canonical.skeleton(second)
    if old.form != new.form:
        return False
    a, b = ({tensor.name: tensor for tensor in each.tensors} for each in (first, second))
    unreached = facts.unreached()
    return (
        unreached[0] == unreached[1]
        and not any(map(facts.settings, first.modules, second.modules))
        and not any(values_differ(tensor, b[name]) for name, tensor in a.items() if name in b)
        and _same_ops(facts, zip(old.ops, new.ops, strict=True), a, b)
    )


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


def _same_ops(
    facts: Facts, pairs: Iterable[tuple[Op, Op]], a: Mapping[str, Tensor], b: Mapping[str, Tensor]
) -> bool:
    for before, after in pairs:
        is_fed_alike = _shapes(a, before.inputs) == _shapes(b, after.inputs)
        # The inputs and weights are alike, so other shapes here follow from a varying size.
        follows = not is_fed_alike and canonical.op_name(after) == "reshape"
        if facts.switches_gradients(before, after) or (
            not follows and facts.arguments(before, after)
        ):
            return False
        if is_fed_alike and after.name not in canonical.MOVES:
            is_alike = _shapes(a, before.outputs) == _shapes(b, after.outputs)
            if not is_alike and not facts.has_varying_size(before, after):
                return False
    return True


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
