"""A hash of a graph's structure alone: no source lines, aten ops, FLOPs or autograd nodes."""

import hashlib
from typing import Any

import msgspec

from catalog.graph.document import Document, Op

# Whether these copy their input, or return it, depends on the device and the strides it chose.
_MOVES = frozenset({"contiguous", "to", "cpu", "cuda", "type_as"})


def fingerprint(document: Document) -> str:
    copies = _copies(document)
    kept = [tensor for tensor in document.tensors if tensor.name not in copies]
    numbers = {tensor.name: number for number, tensor in enumerate(kept)}
    numbers |= {copy: numbers[original] for copy, original in copies.items()}

    def numbered(names: list[str]) -> list[int]:
        return [numbers[name] for name in names]

    def of_op(op: Op) -> tuple[Any, ...]:
        made = numbered([name for name in op.outputs if name not in copies])
        used = sorted(set(numbered(op.used))) if made or op.name not in _MOVES else []
        return op.name, op.module, op.call, numbered(op.inputs), used, made, _plain(op.arguments)

    structure = (
        [
            (
                m.path,
                m.type,
                m.aliases,
                _plain(m.settings),
                {k: numbers[t] for k, t in m.owns.items()},
            )
            for m in document.modules
        ],
        # A result is known by its place among the outputs.
        [(t.shape, t.dtype, t.role.replace("output", "activation"), t.trainable) for t in kept],
        list(map(of_op, document.ops)),
        list(dict.fromkeys(numbered(document.outputs))),
    )
    return hashlib.sha256(msgspec.json.encode(structure, order="deterministic")).hexdigest()


def _copies(document: Document) -> dict[str, str]:
    """Map each tensor that is only another one, moved or rearranged in memory, to that one."""
    moves = [op for op in document.ops if op.name in _MOVES and op.inputs and len(op.outputs) == 1]
    if not moves:
        return {}
    tensors = {tensor.name: tensor for tensor in document.tensors}
    layers = {module.path for module in document.modules if module.is_layer}
    made_in = {name: (op.module, op.call) for op in document.ops for name in op.outputs}
    handed_out = {
        name for op in document.ops for name in op.used if made_in.get(name) != (op.module, op.call)
    }.union(document.outputs)
    copies: dict[str, str] = {}
    for op in moves:
        before, after = tensors[op.inputs[0]], tensors[op.outputs[0]]
        original = copies.get(before.name, before.name)
        # What a layer passes through is a new tensor on any device, and puts it on that branch.
        passes = op.module in layers and made_in.get(original) != (op.module, op.call)
        is_alike = (before.shape, before.dtype) == (after.shape, after.dtype)
        if is_alike and not (passes and after.name in handed_out):
            copies[after.name] = original
    return copies


def _plain(value: Any) -> Any:
    """Make 2.0 into 2, as jq and JavaScript do to a document that passes through them."""
    if type(value) is dict:
        return {key: _plain(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return [_plain(item) for item in value]
    return (
        int(value) if type(value) is float and value.is_integer() and abs(value) < 2**63 else value
    )
