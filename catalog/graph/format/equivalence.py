"""Compares two documents by one rule: a fact counts only where both sides know it.

So an upgrade alone is no change. A field that is None is not compared, and what lies in one
document's `gaps` is first taken out of the other.

`same_graph` decides whether anything differs. The diff describes differences with the same
functions, so the two cannot disagree.
"""

import math
from collections.abc import Callable, Mapping
from operator import eq
from typing import Any

from msgspec.structs import replace

from catalog.graph.document import DIMENSIONS, Document, Gap, Module, Op, Tensor
from catalog.graph.format import canonical
from catalog.graph.format.canonical import is_torch_quantized
from catalog.redaction import HIDDEN

# By name, a value in the first document and in the second.
Differences = dict[str, tuple[Any, Any]]

# Devices and library versions round a computed table differently.
_CHECKSUM_TOLERANCE = 1e-6
_FLOATS = frozenset({"float64", "float32", "float16", "bfloat16"})
# Version 1 could lose the arguments of an op that was given a list of tensors.
_TAKE_LISTS = frozenset(
    {"cat", "stack", "getitem", "setitem", "index_put", "index_put_", "einsum", "pad_sequence"}
    | {"lstm", "gru", "rnn_tanh", "rnn_relu", "gradient", "histogramdd"}
)


class Comparison:
    """The differences between parts of two documents, in what both recorded."""

    def __init__(self, first: Document, second: Document) -> None:
        self.gaps = first.gaps | second.gaps
        first, second = _known_to_both(first, second), _known_to_both(second, first)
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
            old, new = canonical.config(before), canonical.config(after)
            hidden = tuple(
                f"{key}." for key, value in (*old.items(), *new.items()) if value == HIDDEN
            )
            found |= {
                f"config.{key}": values
                for key, values in _differences(old, new).items()
                if not key.startswith(hidden)
            }
        return canonical.without(found, before.volatile, after.volatile)

    def recorded_arguments(self, op: Op) -> dict[str, Any]:
        """Return all of an op's arguments, or else those that were written out."""
        return op.arguments if "arguments" in self.gaps else op.all_arguments or {}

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

    def declared(self) -> Differences:
        """Compare what the user said of the batch, the length and causality."""
        old, new = _declared(self.first), _declared(self.second)
        return {key: (old[key], new[key]) for key in old if new.get(key, old[key]) != old[key]}

    def invariants(self) -> Differences:
        """Compare the invariants that were tested in both."""
        old, new = self.first.invariants, self.second.invariants
        return {
            name: (old[name], new[name]) for name in old if {old[name], new[name]} == {True, False}
        }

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
            and not self.declared()
            and not self.invariants()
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
    return Comparison(first, second).same_graph()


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


def _declared(document: Document) -> dict[str, Any]:
    found: dict[str, Any] = {} if document.causal is None else {"causal": document.causal}
    for key, dims in (("batch_dims", document.batch_dims), ("length_dims", document.length_dims)):
        if dims is not None:
            found[key] = {
                t.label or t.name: dims[t.name] for t in document.tensors if t.name in dims
            }
    return found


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
        if not _agree(old.get(key, absent), new.get(key, absent))
    }


def _agree(old: Any, new: Any) -> bool:
    """Compare two JSON values. A hidden one is unknown, and so agrees with any other."""
    if old == new or HIDDEN in (old, new):
        return True
    if isinstance(old, dict) and isinstance(new, dict):
        return not _differences(old, new)
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(_agree, old, new))
    return False


def _known_to_both(own: Document, other: Document) -> Document:
    """Return `own` without what only it recorded. Ops keep their indexes, and totals stay."""
    if "arguments" not in other.gaps:
        own = canonical.in_signature_order(own)
    for gap, take_out in _TAKE_OUT.items():
        if gap in other.gaps and gap not in own.gaps:
            own = take_out(own, other)
    return own


def _without_packed_weights(new: Document, old: Document) -> Document:
    """Drop the weights of torch's quantized layers that `old` does not list."""
    before = {module.path: module for module in old.modules if is_torch_quantized(module)}
    modules = [
        replace(m, owns={key: name for key, name in m.owns.items() if key in before[m.path].owns})
        if m.path in before and is_torch_quantized(m)
        else m
        for m in new.modules
    ]
    packed = _weights(new.modules) - _weights(modules)
    packed -= {name for op in new.ops for name in (*op.inputs, *op.used)}
    if not packed:
        return new
    return replace(new, modules=modules, tensors=[t for t in new.tensors if t.name not in packed])


def _with_declared_dtypes(new: Document, old: Document) -> Document:
    """Give a quantized tensor subclass the float dtype that it has in `old`.

    A weight that was really quantized since then is told apart by the aten ops that read it.
    """
    frozen = {
        t.name: t.dtype
        for t in old.tensors
        if t.role == "parameter" and not t.trainable and t.dtype in _FLOATS
    }
    differing = {t.name for t in new.tensors if frozen.get(t.name, t.dtype) != t.dtype}
    if not differing:
        return new
    before, after = _readers(old, differing), _readers(new, differing)

    def declared(tensor: Tensor) -> Tensor:
        is_quantized = tensor.name in differing and tensor.dtype not in _FLOATS
        if is_quantized and before[tensor.name] == after[tensor.name]:
            return replace(tensor, dtype=frozen[tensor.name])
        return tensor

    return replace(new, tensors=list(map(declared, new.tensors)))


def _with_old_inputs(new: Document, old: Document) -> Document:
    """Make constants of the tensors inside arguments that `old` did not search."""
    inputs = [[t for t in each.tensors if t.role == "input"] for each in (old, new)]
    if len(inputs[1]) <= len(inputs[0]):
        return new
    searched = {"", *(_holder(tensor.label) for tensor in inputs[0])}
    unseen = {tensor.name for tensor in inputs[1] if _holder(tensor.label) not in searched}
    tensors = [replace(t, role="constant") if t.name in unseen else t for t in new.tensors]
    return replace(new, tensors=tensors)


def _with_old_outputs(new: Document, old: Document) -> Document:
    """Drop the tensors inside returned objects that `old` did not search, and their gradients."""
    if len(new.outputs) <= len(old.outputs) or len(new.ops) != len(old.ops):
        return new
    returned = set(old.outputs)
    made = {at for at, op in enumerate(old.ops) if not returned.isdisjoint(op.outputs)}
    known = {name for at in made for name in new.ops[at].outputs}
    known |= returned - {name for op in old.ops for name in op.outputs}
    # A whole result that is new, as in `return logits, extra`, is a real change.
    kept = [
        output
        for output in new.named_outputs or ()
        if output.tensor in known or (old.outputs and not _holder(output.name))
    ]
    if len(kept) == len(new.named_outputs or ()):
        return new
    outputs = list(dict.fromkeys(output.tensor for output in kept))
    reads = list(dict.fromkeys(name for output in kept for name in output.reads))
    return replace(new, outputs=outputs, output_reads=reads, named_outputs=kept, backward=None)


def _weights(modules: list[Module]) -> set[str]:
    return {name for module in modules for name in module.owns.values()}


def _readers(document: Document, names: set[str]) -> dict[str, list[list[str]]]:
    found: dict[str, list[list[str]]] = {name: [] for name in names}
    for op in document.ops:
        for name in names.intersection(op.inputs):
            found[name].append(op.aten)
    return found


def _holder(label: str | None) -> str:
    return (label or "").rpartition(".")[0]


_TAKE_OUT: dict[Gap, Callable[[Document, Document], Document]] = {
    "packed_weights": _without_packed_weights,
    "quantized_dtypes": _with_declared_dtypes,
    "inputs": _with_old_inputs,
    "outputs": _with_old_outputs,
}
