"""Format version 1. These records are frozen: they decide the bytes and ids of its files."""

from typing import Any, Literal

import msgspec

from catalog.graph import document as current


class _Record(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    pass


class Module(_Record):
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


class Tensor(_Record):
    name: str
    shape: list[int | None]
    dtype: str
    role: Literal["input", "parameter", "buffer", "constant", "activation", "output"]
    label: str | None = None
    trainable: bool = False


class Op(_Record):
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


class GradOp(_Record):
    name: str
    op: int | None = None
    feeds: list[int] = []
    leaves: list[str] = []


class Backward(_Record):
    ops: list[GradOp] = []
    unreached: list[str] = []
    hidden: list[str] = []


class BlindSpot(_Record):
    kind: Literal["escape", "untracked_write", "unseen_call"]
    module: str
    source: str | None = None
    detail: str = ""


class Document(_Record):
    format: str
    version: int
    mode: Literal["train", "eval"]
    modules: list[Module]
    tensors: list[Tensor]
    ops: list[Op]
    outputs: list[str] = []
    output_reads: list[str] = []
    blind_spots: list[BlindSpot] = []
    backward: Backward | None = None


def read(text: str | bytes) -> current.Document:
    """Lift a version 1 document to today's types, with all that it did not record as unknown."""
    stored = msgspec.json.decode(text, type=Document)
    document = msgspec.convert(stored, current.Document, from_attributes=True)
    for module in document.modules:
        module.config = module.volatile = None
    for tensor in document.tensors:
        tensor.dynamic_dims = None
    for op in document.ops:
        op.all_arguments = op.volatile = op.views = op.writes = None
        op.escapes = op.grad_enabled = op.differentiates = op.backward_flops = None
    return document


def lower(document: current.Document) -> Document:
    """Return the part of a document that version 1 holds."""
    lowered = msgspec.convert(document, Document, from_attributes=True)
    lowered.version = 1
    return lowered
