"""A hash of a graph's structure alone: no source lines, aten ops, FLOPs or autograd nodes.

Each format version has its own, so fingerprints compare only within a version. They also leave out
what only some traces record: gradients and buffers' values. To compare two graphs, use
`equivalence.same_graph`.
"""

import hashlib
from typing import Any

import msgspec

from catalog.graph.document import Document, Op
from catalog.graph.format import canonical


def fingerprint(document: Document) -> str:
    structure = _version_1(document) if document.version == 1 else _version_2(document)
    return hashlib.sha256(msgspec.json.encode(structure, order="deterministic")).hexdigest()


def _version_2(document: Document) -> tuple[Any, ...]:
    tensors = {tensor.name: tensor for tensor in document.tensors}
    ops, form = canonical.skeleton(canonical.in_signature_order(document))
    arguments = [
        canonical.without(canonical.arguments(op, op.all_arguments or {}, tensors), op.volatile)
        for op in ops
    ]
    settings = [
        (canonical.settings(module), canonical.config(module)) for module in document.modules
    ]
    copies = canonical.copies(document)
    shapes = [tensors[name].shape for op in ops for name in op.outputs if name not in copies]
    return 2, form, canonical.whole_numbers(arguments), canonical.whole_numbers(settings), shapes


def _version_1(document: Document) -> tuple[Any, ...]:
    """Frozen: users have stored these fingerprints."""
    copies = canonical.copies(document)
    kept = [tensor for tensor in document.tensors if tensor.name not in copies]
    numbers = {tensor.name: number for number, tensor in enumerate(kept)}
    numbers |= {copy: numbers[original] for copy, original in copies.items()}

    def numbered(names: list[str]) -> list[int]:
        return [numbers[name] for name in names]

    def of_op(op: Op) -> tuple[Any, ...]:
        made = numbered([name for name in op.outputs if name not in copies])
        used = sorted(set(numbered(op.used))) if made or op.name not in canonical.MOVES else []
        return (
            op.name,
            op.module,
            op.call,
            numbered(op.inputs),
            used,
            made,
            canonical.whole_numbers(op.arguments),
        )

    return (
        [
            (
                m.path,
                m.type,
                m.aliases,
                canonical.whole_numbers(m.settings),
                {k: numbers[t] for k, t in m.owns.items()},
            )
            for m in document.modules
        ],
        # A result is known by its place among the outputs.
        [(t.shape, t.dtype, t.role.replace("output", "activation"), t.trainable) for t in kept],
        list(map(of_op, document.ops)),
        list(dict.fromkeys(numbered(document.outputs))),
    )
