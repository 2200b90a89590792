"""Folds siblings: identical blocks into a run, and a long row of ops into one node."""

import re
from collections.abc import Container
from itertools import groupby

from catalog.graph.formatting import counted
from catalog.graph.render.view.tree import TreeNode, group

_MIN_REPEATS = 3
# Blocks may repeat in groups: a Swin stage alternates two kinds.
_MAX_PERIOD = 6
_MIN_ROW = 5


def folded(
    nodes: list[TreeNode], opened: Container[str], pinned: Container[TreeNode]
) -> list[TreeNode]:
    """A node that is open or pinned stays out of a closed run, which is split around it."""
    result: list[TreeNode] = []
    for node in _runs(nodes):
        if node.kind != "run" or node.id in opened:
            result.append(node)
            continue
        for apart, some in groupby(node.children, lambda n: n.id in opened or n in pinned):
            members = list(some)
            result += members if apart else _runs(members)
    # Among layers alone, as in attention, the ops are what a reader opened the module to see.
    if not any(_is_block(node) for node in nodes):
        return result
    rows: list[TreeNode] = []
    for is_op, some in groupby(result, lambda node: node.kind == "op" and not node.change):
        members = list(some)
        if is_op and len(members) >= _MIN_ROW:
            members = [group("ops", counted(len(members), "op"), members, len(members))]
        rows += members
    return rows


def _is_block(node: TreeNode) -> bool:
    return node.kind == "loop" or (node.frame is not None and not node.frame.module.is_layer)


def _runs(nodes: list[TreeNode]) -> list[TreeNode]:
    result = []
    start = 0
    while start < len(nodes):
        period, repeats = _longest_run(nodes, start)
        members = nodes[start : start + period * repeats]
        result.append(
            members[0] if repeats == 1 else group("run", _span(members), members, repeats)
        )
        start += len(members)
    return result


def _longest_run(nodes: list[TreeNode], start: int) -> tuple[int, int]:
    """Return the period and the number of repeats of what starts at a module."""
    best = (1, 1)
    for period in range(1, _MAX_PERIOD + 1) if nodes[start].frame else ():
        if period > 1 and not any(map(_is_block, nodes[start : start + period])):
            continue
        end = start + period
        while end < len(nodes) and nodes[end].pattern == nodes[end - period].pattern:
            end += 1
        repeats = (end - start) // period
        if repeats >= _MIN_REPEATS and period * repeats > best[0] * best[1]:
            best = (period, repeats)
    return best


def _span(members: list[TreeNode]) -> str:
    first, *_, last = (node.label for node in members if node.frame)
    stem = re.sub(r"\d+$", "", first)
    return first if first == last else f"{first}–{last.removeprefix(stem)}"
