"""The functional ops that were added, removed or given other arguments."""

import json
import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from catalog.graph.analysis.diff.ops import OpMatch, describe_tensor, place_of
from catalog.graph.answers import Change, ChangedOp
from catalog.graph.document import Op, Tensor

_WHOLE_NUMBER = re.compile(r"(?<![\w.])\d+(?![\w.])")


class Causes(NamedTuple):
    """The changes that are listed elsewhere, and from which changes to ops follow."""

    # By second path, the layers whose ops are not compared.
    layers: set[str]
    inputs_differ: bool
    # Each (before, after) to which weights were cast.
    casts: set[tuple[str, str]]


def changed_ops(match: OpMatch, causes: Causes) -> Iterator[ChangedOp]:
    modules = match.modules
    for index, op in enumerate(modules.a.structure.document.ops):
        is_open = op.module in modules.pairs and op.module not in modules.replaced
        if is_open and index not in match.pairs and modules.pairs[op.module] not in causes.layers:
            yield _entry("removed", index, op, [])
    for index, op in enumerate(modules.b.structure.document.ops):
        old = modules.back.get(op.module)
        if old is None or old in modules.replaced or op.module in causes.layers:
            continue
        if index not in match.back:
            yield _entry("added", index, op, [])
        elif changes := list(_changes(match, match.back[index], index, causes)):
            yield _entry("changed", index, op, changes)


def _entry(
    change: Literal["added", "removed", "changed"], index: int, op: Op, changes: list[Change]
) -> ChangedOp:
    return {
        "change": change,
        "name": op.name,
        "module": op.module,
        "index": index,
        "source": op.source,
        "changes": changes,
    }


def _changes(match: OpMatch, old: int, new: int, causes: Causes) -> Iterator[Change]:
    a, b = match.modules.a.structure, match.modules.b.structure
    before, after = a.document.ops[old], b.document.ops[new]
    taken = [a.tensors[n] for n in before.inputs], [b.tensors[n] for n in after.inputs]
    made = [a.tensors[n] for n in before.outputs], [b.tensors[n] for n in after.outputs]
    is_fed_alike = not causes.inputs_differ and _forms(taken[0]) == _forms(taken[1])
    differences: dict[str, tuple[Any, Any]] = {}
    if before.arguments != after.arguments:
        sizes = (
            _sizes(taken[0] + made[0] + match.a_inputs),
            _sizes(taken[1] + made[1] + match.b_inputs),
        )
        for key in dict.fromkeys([*before.arguments, *after.arguments]):
            values = before.arguments.get(key), after.arguments.get(key)
            follows_mode = key == "training" and a.document.mode != b.document.mode
            if not follows_mode and (is_fed_alike or not _follows_sizes(values, sizes)):
                differences[f"argument {key}"] = values
    elif is_fed_alike:
        for place, (first, second) in enumerate(zip(*made, strict=False)):
            name = f"result {place}" if place else "result"
            differences[f"{name}.shape"] = first.shape, second.shape
            differences[f"{name}.dtype"] = first.dtype, second.dtype
    for what, (was, now) in differences.items():
        if was != now and (str(was), str(now)) not in causes.casts:
            yield {"what": what, "before": was, "after": now}
    yield from _reordered(match, before, after)


def _reordered(match: OpMatch, before: Op, after: Op) -> Iterator[Change]:
    """Catch `b - a` for `a - b`, and another part of a `chunk`: neither changes any edge."""
    a, b = match.modules.a.structure, match.modules.b.structure
    first = [place_of(match, match.modules.a, name) for name in before.inputs]
    second = [place_of(match, match.modules.b, name) for name in after.inputs]
    if None in first or None in second or first == second:
        return
    if {place[0] for place in first if place} == {place[0] for place in second if place}:
        yield {
            "what": "inputs",
            "before": [describe_tensor(a, name) for name in before.inputs],
            "after": [describe_tensor(b, name) for name in after.inputs],
        }


def _forms(tensors: list[Tensor]) -> list[tuple[list[int | None], str]]:
    return [(tensor.shape, tensor.dtype) for tensor in tensors]


def _sizes(tensors: list[Tensor]) -> set[str]:
    return {str(size) for tensor in tensors for size in tensor.shape}


def _follows_sizes(values: tuple[object, object], sizes: tuple[set[str], set[str]]) -> bool:
    """Say whether two arguments differ only in sizes of their tensors, as in `view(b, t, -1)`."""
    before, after = map(json.dumps, values)
    if _WHOLE_NUMBER.sub("#", before) != _WHOLE_NUMBER.sub("#", after):
        return False
    numbers = zip(_WHOLE_NUMBER.findall(before), _WHOLE_NUMBER.findall(after), strict=True)
    return all(old == new or (old in sizes[0] and new in sizes[1]) for old, new in numbers)
