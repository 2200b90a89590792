"""Notes values that leave torch."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
from torch import Tensor

from catalog.tracer.dataflow.values import ValueTable
from catalog.tracer.plain_values import MAX_ITEMS
from catalog.tracer.records import BlindSpotCandidate, OpRecord


def of_values(
    values: ValueTable, op: OpRecord, inputs: list[Tensor], result: Any
) -> BlindSpotCandidate:
    """Note that `op` handed the values of its inputs to Python, as `result`."""
    op.escapes = True
    op.escaped_numbers = tuple(islice(numbers_in(result), MAX_ITEMS))
    for tensor in inputs:
        values.check_watch(tensor, values.current(tensor).storage)
    return of_address(values, op, inputs)._replace(kind="escape")


def of_address(values: ValueTable, op: OpRecord, inputs: list[Tensor]) -> BlindSpotCandidate:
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
