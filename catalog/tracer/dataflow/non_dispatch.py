"""Accounts for what happens without the dispatcher showing it.

Values escape to Python, torch's own C++ reads and fills tensors, and extensions write to memory.
Those writes are found by looking at the bytes: of memory whose address was handed out, and of a
fresh `empty`.
"""

import copy
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from catalog.tracer._torch import no_modes
from catalog.tracer.dataflow.sizes import sources_of
from catalog.tracer.dataflow.storage import unwritten_bytes, versions_in
from catalog.tracer.dataflow.values import ValueTable
from catalog.tracer.ops.aten import MEASURES_SELF
from catalog.tracer.ops.functions import Kind
from catalog.tracer.plain_values import MAX_ITEMS
from catalog.tracer.records import BlindSpotCandidate, OpRecord, StorageState
from catalog.tracer.source_lines import caller_of


def value_escape(
    values: ValueTable, op: OpRecord, inputs: list[Tensor], result: Any
) -> BlindSpotCandidate:
    """Note that `op` handed the values of its inputs to Python, as `result`."""
    op.escapes = True
    op.escaped_numbers = tuple(islice(numbers_in(result), MAX_ITEMS))
    for tensor in inputs:
        values.check_watch(tensor, values.current(tensor).storage)
    escape = address_escape(values, op, inputs)._replace(kind="escape")
    if op.name in MEASURES_SELF:
        # The op's own reads stay whole, since stored graphs list them and `diff` compares them.
        return escape._replace(values=sources_of(values, inputs[1:]))
    return escape


def address_escape(values: ValueTable, op: OpRecord, inputs: list[Tensor]) -> BlindSpotCandidate:
    op.only_views = False
    for tensor in inputs:
        op.reads.update(values.sources(tensor, values.current(tensor)))
    return BlindSpotCandidate("pointer", op.call, op.source, op.name, frozenset(op.reads))


def numbers_in(value: Any) -> Iterator[float]:
    if isinstance(value, np.ndarray):
        value = value.flat[:MAX_ITEMS].tolist()
    if type(value) in (int, float):
        yield value
    elif isinstance(value, list | tuple | frozenset):
        for item in value:
            yield from numbers_in(item)


# What `empty` is filled with: a tiny, finite number in every float format.
_BLANK = 1


def can_watch(tensor: Tensor) -> bool:
    """Say whether the tensor has plain bytes of its own."""
    return (
        tensor.layout is torch.strided
        and not (tensor.is_meta or tensor.is_nested or tensor.is_quantized)
        and type(tensor).__torch_dispatch__ is Tensor.__torch_dispatch__
        and tensor.untyped_storage().nbytes() > 0
    )


class BlankWatch:
    """Over the result of `empty`, whose contents are ours to choose."""

    checks_writes = False

    def __init__(self, tensor: Tensor, op: OpRecord) -> None:
        self.candidate = _untracked_write(op)
        self._size = tensor.untyped_storage().nbytes()
        _bytes(tensor).fill_(_BLANK)

    def changed(self, tensor: Tensor, storage: StorageState) -> bool:
        if versions_in(storage, tensor)[0] != 0:
            return False
        differs = _bytes(tensor)[: self._size] != _BLANK
        unwritten = unwritten_bytes(storage)
        if unwritten is not None:
            differs = differs.cpu() & torch.from_numpy(unwritten[: self._size])
        return bool(differs.any())

    def accept_write(self, tensor: Tensor) -> None:
        """Do nothing: `last_writers` tells written bytes from blank ones."""


class CopyWatch:
    """Over memory whose address was handed out."""

    checks_writes = True

    def __init__(self, tensor: Tensor, op: OpRecord) -> None:
        self.candidate = _untracked_write(op)
        self._copy = _bytes(tensor).clone()

    def changed(self, tensor: Tensor, storage: StorageState) -> bool:
        return not torch.equal(_bytes(tensor), self._copy)

    def accept_write(self, tensor: Tensor) -> None:
        self._copy = _bytes(tensor).clone()


def _untracked_write(op: OpRecord) -> BlindSpotCandidate:
    return BlindSpotCandidate("untracked_write", op.call, op.source, op.name)


def _bytes(tensor: Tensor) -> Tensor:
    with no_modes():
        return torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(
            tensor.untyped_storage()
        )


_SIZE_DTYPES = (torch.int64, torch.int32)


def is_being_pickled() -> bool:
    """Say whether a storage is asked for by `torch.save` or `pickle`, which then read its bytes."""
    return caller_of(Tensor.__reduce_ex__.__code__) not in (None, copy.copy.__code__)


def record_result(
    values: ValueTable, op: OpRecord, kind: Kind | None, result: Tensor, inputs: list[Tensor]
) -> None:
    """Account for a result that no kernel returned: a rewrapped one, or one that C++ filled."""
    is_alias = values.register_result(result, op, inputs).alias_of is not None
    if not is_alias and kind is not Kind.BORROWS_SHAPE:
        _read_all(values, op, inputs)


def record_write(values: ValueTable, op: OpRecord, inputs: list[Tensor]) -> None:
    """Account for an in-place op that ran with the dispatcher hidden."""
    _read_all(values, op, inputs)
    values.write(inputs[0], op)


def record_reads(values: ValueTable, op: OpRecord, kind: Kind | None, inputs: list[Tensor]) -> None:
    """Note what C++ read in place: the items of a new tensor, or sizes such as split points."""
    if kind is Kind.FROM_DATA or kind is Kind.FROM_DATA_METHOD:
        for tensor in inputs[1:] if kind is Kind.FROM_DATA_METHOD else inputs:
            values.read(tensor, op)
    elif kind is not Kind.BORROWS_SHAPE:
        for tensor, value in zip(inputs, op.inputs, strict=False):
            if value.dtype in _SIZE_DTYPES and value not in op.reads:
                touched = {other.storage for other in (*op.reads, *op.outputs)}
                if value.storage not in touched:
                    values.read(tensor, op)


def _read_all(values: ValueTable, op: OpRecord, inputs: list[Tensor]) -> None:
    op.only_views = False
    for tensor in inputs:
        values.read(tensor, op)
    if inputs and not op.aten:
        op.flops = None
