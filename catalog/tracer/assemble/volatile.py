"""Marks the arguments that vary from run to run: numbers that came out of tensors, and counters."""

import math
import re
from collections.abc import Iterator
from typing import Any

from catalog.graph import document as doc
from catalog.tracer.dataflow.escapes import numbers_in
from catalog.tracer.dataflow.sizes import DynamicSize
from catalog.tracer.records import BlindSpotCandidate, CallRecord, OpRecord, Value
from catalog.tracer.restore.modules import ModuleState

_NONE: frozenset[float] = frozenset()
_SLICE = re.compile(r"-?\d*:-?\d*(:-?\d+)?")


def mark_sizes_read(candidates: list[BlindSpotCandidate], sizes: dict[Value, DynamicSize]) -> None:
    """Count a size that data decided, and that Python read, as an escape from its op."""
    for value in {found.measured for found in candidates}:
        if value is not None and value.op is not None:
            lengths = [value.shape[dim] or 0 for dim in sizes[value].dims]
            value.op.escapes = True
            value.op.escaped_numbers += (*lengths, math.prod(n or 0 for n in value.shape))


def mark_volatile(
    records: list[OpRecord], ops: list[doc.Op], before: dict[int, ModuleState]
) -> None:
    """Python's arithmetic cannot be followed, so this goes by the numbers themselves.

    An argument is volatile if it equals a number that escaped earlier, or a counter of its module.
    So is any float in a call that has had an escape. A literal in the calling code and a
    module's fixed setting are not.
    """
    counters = {key: held.changed_numbers for key, held in before.items() if held.changed_numbers}
    escaped: set[float] = set()
    calls_with_escapes: set[CallRecord] = set()
    for record, op in zip(records, ops, strict=True):
        own_counters = counters.get(id(record.call.module), _NONE) if counters else _NONE
        if op.arguments and (escaped or own_counters):
            fixed = {*numbers_in(record.caller.co_consts)} if record.caller else set()
            fixed |= {*numbers_in([*vars(record.call.module).values()])} - own_counters
            may_be_derived = record.call in calls_with_escapes
            given = {
                number
                for argument in op.arguments.values()
                for number in _numbers(argument)
                if number not in fixed
                and (
                    number in escaped
                    or number in own_counters
                    or (may_be_derived and isinstance(number, float))
                )
            }
            arguments = [*op.arguments.items(), *(op.all_arguments or {}).items()] if given else []
            op.volatile = sorted(
                {
                    k
                    for k, v in arguments
                    if k not in doc.DIMENSIONS and not given.isdisjoint(_numbers(v))
                }
            )
        if record.escaped_numbers:
            escaped.update(record.escaped_numbers)
            calls_with_escapes.add(record.call)


def _numbers(argument: Any) -> Iterator[float]:
    if isinstance(argument, list):
        for item in argument:
            yield from _numbers(item)
    elif isinstance(argument, str) and _SLICE.fullmatch(argument):
        yield from map(int, filter(None, argument.split(":")))
    else:
        yield from numbers_in(argument)
