"""Accounts for what a torch function reads and writes without the dispatcher showing it."""

import copy

import torch
from torch import Tensor

from catalog.tracer.dataflow.values import ValueTable
from catalog.tracer.ops.functions import Kind
from catalog.tracer.records import OpRecord
from catalog.tracer.source_lines import caller_of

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
