"""Folds siblings: identical blocks into a run, and a long row of ops into one node."""

import re
from collections.abc import Container
from itertools import groupby
from typing import Literal

from catalog.graph.formatting import counted
from catalog.graph.render.view.outline import MAX_VISITS, Part

_MIN_REPEATS = 3
# Blocks may repeat in groups: a Swin stage alternates two kinds.
_MAX_PERIOD = 6
_MIN_ROW = 5


def folded(parts: list[Part], opened: Container[str], pinned: Container[Part]) -> list[Part]:
    """A part that is open or pinned stays out of a closed run, which is split around it."""
    result: list[Part] = []
    for part in _runs(parts):
        if part.kind != "run" or part.id in opened:
            result.append(part)
            continue
        for apart, group in groupby(part.children, lambda p: p.id in opened or p in pinned):
            members = list(group)
            result += members if apart else _runs(members)
    # Among layers alone, as in attention, the ops are what a reader opened the module to see.
    if not any(
        part.box and (not part.box.module.is_layer or part.box.module.calls > MAX_VISITS)
        for part in parts
    ):
        return result
    rows: list[Part] = []
    for is_op, group in groupby(result, lambda part: part.kind == "op" and not part.change):
        members = list(group)
        if is_op and len(members) >= _MIN_ROW:
            members = [_group("ops", counted(len(members), "op"), members, len(members))]
        rows += members
    return rows


def _runs(parts: list[Part]) -> list[Part]:
    result = []
    start = 0
    while start < len(parts):
        period, repeats = _longest_run(parts, start)
        members = parts[start : start + period * repeats]
        result.append(
            members[0] if repeats == 1 else _group("run", _span(members), members, repeats)
        )
        start += len(members)
    return result


def _longest_run(parts: list[Part], start: int) -> tuple[int, int]:
    """Return the period and the number of repeats of what starts at a module."""
    best = (1, 1)
    for period in range(1, _MAX_PERIOD + 1) if parts[start].box else ():
        group = parts[start : start + period]
        if period > 1 and all(not part.box or part.box.module.is_layer for part in group):
            continue
        end = start + period
        while end < len(parts) and parts[end].pattern == parts[end - period].pattern:
            end += 1
        repeats = (end - start) // period
        if repeats >= _MIN_REPEATS and period * repeats > best[0] * best[1]:
            best = (period, repeats)
    return best


def _span(members: list[Part]) -> str:
    first, *_, last = (part.label for part in members if part.box)
    stem = re.sub(r"\d+$", "", first)
    return first if first == last else f"{first}–{last.removeprefix(stem)}"


def _group(kind: Literal["run", "ops"], label: str, members: list[Part], repeat: int) -> Part:
    changes = {part.change for part in members}
    return Part(
        f"{kind}{len(members)}:{members[0].id}",
        kind,
        label,
        [step for part in members for step in part.steps],
        children=members,
        repeat=repeat,
        change=changes.pop() if len(changes) == 1 else "inside",
    )
