"""The readers of format versions 1 and 2. Each lifts a document to today's types.

These records are frozen: they decide the bytes and ids of stored files. Those that no version has
changed are today's. Before changing one of them, copy it here.
"""

import re
from typing import Any, Literal, get_args

import msgspec

from catalog.graph.document import (
    Backward,
    BlindSpot,
    Call,
    Document,
    Gap,
    GradOp,
    Module,
    Op,
    Output,
    Tensor,
    Unregistered,
)

_SLICE = re.compile(r"(-?\d{1,18})?:(-?\d{1,18})?(?::(-?\d{1,18}))?")


class _Record(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    pass


class ModuleV1(_Record):
    path: str
    type: str
    bases: list[str] = []
    lookalikes: list[str] = []
    aliases: list[str] = []
    settings: dict[str, Any] = {}
    owns: dict[str, str] = {}
    calls: int = 0
    is_layer: bool = False
    inlined: bool = False
    params: int = 0
    trainable_params: int = 0
    flops: int = 0
    uncounted_ops: int = 0
    output_bytes: int = 0
    source: str | None = None


class TensorV1(_Record):
    name: str
    shape: list[int | None]
    dtype: str
    role: Literal["input", "parameter", "buffer", "constant", "activation", "output"]
    label: str | None = None
    trainable: bool = False


class OpV1(_Record):
    name: str
    module: str
    call: int = 0
    inputs: list[str] = []
    outputs: list[str] = []
    reads: list[str] | None = None
    arguments: dict[str, Any] = {}
    aten: list[str] = []
    flops: int | None = 0
    output_bytes: int = 0
    source: str | None = None
    via: str | None = None


class BackwardV1(_Record):
    ops: list[GradOp] = []
    unreached: list[str] = []
    hidden: list[str] = []


class DocumentV1(_Record):
    format: str
    version: int
    mode: Literal["train", "eval"]
    modules: list[ModuleV1]
    tensors: list[TensorV1]
    ops: list[OpV1]
    outputs: list[str] = []
    output_reads: list[str] = []
    blind_spots: list[BlindSpot] = []
    backward: BackwardV1 | None = None


class OpV2(OpV1):
    all_arguments: dict[str, Any] | None = {}
    input_order: list[int] | None = None
    volatile: list[str] | None = []
    views: dict[str, str] | None = {}
    writes: dict[str, str] | None = {}
    escapes: bool | None = False
    grad_enabled: bool | None = True
    differentiates: bool | None = False
    backward_flops: int | None = 0


class DocumentV2(_Record):
    format: str
    version: int
    mode: Literal["train", "eval"]
    modules: list[Module]
    tensors: list[Tensor]
    ops: list[OpV2]
    outputs: list[str] = []
    output_reads: list[str] = []
    blind_spots: list[BlindSpot] = []
    backward: Backward | None = None
    calls: list[Call] | None = None
    named_outputs: list[Output] | None = None
    unregistered: list[Unregistered] | None = None


RECORDS: dict[int, type[DocumentV1 | DocumentV2]] = {1: DocumentV1, 2: DocumentV2}


def lift(stored: DocumentV1 | DocumentV2) -> Document:
    """Return an older document in today's types, with all that it did not record as unknown."""
    document = msgspec.convert(stored, Document, from_attributes=True)
    if isinstance(stored, DocumentV1):
        document.gaps = frozenset(get_args(Gap))
        for module in document.modules:
            module.config = module.volatile = None
        for tensor in document.tensors:
            tensor.dynamic_dims = None
        for op in document.ops:
            op.all_arguments = op.volatile = op.views = op.writes = None
            op.escapes = op.grad_enabled = op.differentiates = op.backward_flops = None
    for op in document.ops:
        op.vmap_levels = None
        if op.name in ("getitem", "setitem"):
            op.index = _index_from_text(op)
    return document


def lower(document: Document, version: int) -> DocumentV1 | DocumentV2:
    """Return the part of a document that an older version holds."""
    lowered: DocumentV1 | DocumentV2 = msgspec.convert(
        document, RECORDS[version], from_attributes=True
    )
    lowered.version = version
    return lowered


def _index_from_text(op: Op) -> list[Any] | None:
    """Read a subscript from the op's second argument. Return None where it has two readings.

    Slices were stored as text, and tensors and arrays as "?" or not at all. The aten ops tell the
    rest, since torch turns each list or array into a tensor with `lift_fresh`:

        x[0, 1:]      [0, "1:"]                        ->  [0, [1, None, None]]
        x[0, 1]       [0, 1], with `select`            ->  [0, 1]
        x[[0, 1]]     [0, 1], with `lift_fresh`        ->  ["list"]
        x[:, rows]    [":", "?"], with two inputs      ->  [[None, None, None], "tensor"]
    """
    has_lists = "lift_fresh" in op.aten
    tensors = len(op.inputs) - 1 - (op.name == "setitem" and "2" not in op.arguments)
    if "1" not in op.arguments:
        if not tensors and op.aten[:1] == ["unsqueeze"]:
            return [None]
        # Version 1 could lose the arguments of an op that took several tensors.
        is_whole = op.all_arguments is not None and len(op.outputs) == 1
        return ["tensor"] * tensors if is_whole and tensors > 0 and not has_lists else None
    stored = op.arguments["1"]
    parts = stored if isinstance(stored, list) else [stored]
    if isinstance(stored, list) and has_lists:
        if all(isinstance(part, int) for part in parts):
            # An assigned number is lifted too.
            return None if "select" in op.aten or op.name == "setitem" else ["list"]
        if all(isinstance(part, list) for part in parts) or "?" in parts:
            return None
    index: list[Any] = []
    for part in parts:
        if part is None or part == "..." or isinstance(part, int):
            index.append(part)
        elif isinstance(part, list):
            index.append("list")
        elif part == "?":
            index.append("tensor")
        elif isinstance(part, str) and (bounds := _SLICE.fullmatch(part)):
            index.append([int(bound) if bound else None for bound in bounds.groups()])
        else:
            return None
    return index if index.count("tensor") == tensors else None
