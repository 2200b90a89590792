"""Takes out of a version 2 document what the version 1 tracer could not find in the same model."""

from msgspec.structs import replace

from catalog.graph.document import Document, Module, Tensor
from catalog.graph.format.canonical import is_torch_quantized

_FLOATS = frozenset({"float64", "float32", "float16", "bfloat16"})


def as_version_1_saw(new: Document, old: Document) -> Document:
    """Return `new` in a form that compares with `old`. Ops keep their indexes, and totals stay."""
    for step in (
        _without_packed_weights,
        _with_declared_dtypes,
        _with_old_inputs,
        _with_old_outputs,
    ):
        new = step(new, old)
    return new


def _without_packed_weights(new: Document, old: Document) -> Document:
    """Version 1 listed no weights for torch's quantized layers."""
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
    """Version 1 gave a quantized tensor subclass the float dtype that it declares.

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
    """Version 1 took the tensors inside some kinds of argument for constants."""
    inputs = [[t for t in each.tensors if t.role == "input"] for each in (old, new)]
    if len(inputs[1]) <= len(inputs[0]):
        return new
    searched = {"", *(_holder(tensor.label) for tensor in inputs[0])}
    unseen = {tensor.name for tensor in inputs[1] if _holder(tensor.label) not in searched}
    tensors = [replace(t, role="constant") if t.name in unseen else t for t in new.tensors]
    return replace(new, tensors=tensors)


def _with_old_outputs(new: Document, old: Document) -> Document:
    """Version 1 missed the tensors inside some returned objects, and the gradients from them."""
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
