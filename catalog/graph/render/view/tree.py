"""Every node that a view could show, as a tree. It is built once for a diagram.

Each node holds ops that ran in a row, and siblings are in order. So no view of it has a cycle.
"""

import re
from collections import Counter
from collections.abc import Container, Hashable, Iterator
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from typing import Literal

from catalog.graph.answers import ViewChange
from catalog.graph.formatting import counted
from catalog.graph.render.view.diagram import DiagramGraph, DiagramOp, Frame

_MIN_REPEATS = 3
# Blocks may repeat in groups: a Swin stage alternates two kinds.
_MAX_PERIOD = 6
_MIN_ROW = 5


# A module that is visited more often than this among its siblings marks the steps of a loop.
_MAX_VISITS = 8
_MIN_STEPS = 3

GroupKind = Literal["run", "loop", "ops"]


@dataclass(eq=False)
class TreeNode:
    """A visit to a module, an op, or a group of siblings.

    A visit is a call, or a part of one that the ops of another module interrupt.
    """

    id: str
    kind: Literal["module", "op"] | GroupKind
    label: str
    ops: list[DiagramOp]
    frame: Frame | None = None
    children: list["TreeNode"] = field(default_factory=list)
    # For a module that is drawn more than once, which visit this is.
    visit: int | None = None
    repeat: int = 1
    change: ViewChange | None = None
    # Equal for nodes that do the same work on the same shapes.
    pattern: int = -1


def group(kind: GroupKind, label: str, members: list[TreeNode], repeat: int) -> TreeNode:
    changes = {member.change for member in members}
    return TreeNode(
        f"{kind}{len(members)}:{members[0].id}",
        kind,
        label,
        [op for member in members for op in member.ops],
        children=members,
        repeat=repeat,
        change=changes.pop() if len(changes) == 1 else "inside",
    )


class NodeTree:
    def __init__(self, diagram: DiagramGraph) -> None:
        self.diagram = diagram
        self._patterns: dict[Hashable, int] = {}
        self._visits: Counter[str] = Counter()
        self.top = self._children([op for op in diagram.ops if _has_something_to_show(op)], 0)
        self.parents: dict[TreeNode, TreeNode] = {}
        # The visits to each module, by the name through which it was reached.
        self.modules: dict[str, list[TreeNode]] = {}
        for node in descendants(self.top):
            self.parents.update(dict.fromkeys(node.children, node))
            if node.frame:
                self.modules.setdefault(node.frame.key, []).append(node)
        for visits in self.modules.values():
            for number, node in enumerate(visits if len(visits) > 1 else ()):
                node.visit = number

    def ancestry(self, node: TreeNode | None) -> Iterator[TreeNode]:
        """Yield a node, and then those around it."""
        while node is not None:
            yield node
            node = self.parents.get(node)

    def _children(self, ops: list[DiagramOp], level: int) -> list[TreeNode]:
        """Return what lies `level` modules below the root, for the ops of one visit."""
        nodes = self._siblings(ops, level, "")
        if self.diagram.is_backward:
            # Pruned last, so that ids and figures are those of the forward pass.
            nodes = [n for n in nodes if any(op.grad_names or op.blind_spots for op in n.ops)]
        return self._with_loops(nodes)

    def _siblings(self, ops: list[DiagramOp], level: int, prefix: str) -> list[TreeNode]:
        def visit_of(op: DiagramOp) -> Hashable:
            return op.frames[level][:2] if level < len(op.frames) else op.id

        visits = [list(visit) for _, visit in groupby(ops, visit_of)]
        frames = [v[0].frames[level] if level < len(v[0].frames) else None for v in visits]
        counts = Counter(frame.key for frame in frames if frame)
        nodes: list[TreeNode] = []
        for frame, visit in zip(frames, visits, strict=True):
            if frame is None:
                nodes.append(self._op(visit[0]))
            elif counts[frame.key] > 1 and not frame.module.calls:
                # A list that is walked in step with other work, as a U-Net's are, is no one place
                # in the flow. Its members are drawn in its stead.
                nodes += self._siblings(visit, level + 1, f"{prefix}{frame.label}.")
            else:
                nodes.append(self._module(frame, prefix + frame.label, visit, level))
        return nodes

    def _with_loops(self, nodes: list[TreeNode]) -> list[TreeNode]:
        """Group the steps of each long loop. Its first and last stay, to show what a step does."""
        keys = [node.frame.key if node.frame else None for node in nodes]
        counts = Counter(keys)
        head = next((key for key in keys if key and counts[key] > _MAX_VISITS), None)
        if head is None:
            return nodes
        starts = [place for place, key in enumerate(keys) if key == head]
        seen: set[str | None] = {None}

        def is_repeat(span: tuple[int, int]) -> bool:
            """One ReLU between twenty convolutions makes no loop: each step has a new module."""
            known = len(seen)
            seen.update(keys[span[0] : span[1]])
            return len(seen) == known

        result = nodes[: starts[0]]
        number = 0
        for repeats, spans in groupby(pairwise(starts), is_repeat):
            steps = [self._with_loops(nodes[start:end]) for start, end in spans]
            if repeats and len(steps) >= _MIN_STEPS:
                members = [
                    step[0] if len(step) == 1 else self._loop(f"step {count}", step, 1)
                    for count, step in enumerate(steps, number)
                ]
                label = f"steps {number}–{number + len(steps) - 1}"
                result.append(self._loop(label, members, len(steps)))
            else:
                result += [node for step in steps for node in step]
            number += len(steps)
        return result + self._with_loops(nodes[starts[-1] :])

    def _loop(self, label: str, members: list[TreeNode], repeat: int) -> TreeNode:
        node = group("loop", label, members, repeat)
        node.pattern = self._number(tuple(member.pattern for member in members))
        return node

    def _module(self, frame: Frame, label: str, ops: list[DiagramOp], level: int) -> TreeNode:
        number = self._visits[frame.key]
        self._visits[frame.key] += 1
        node = TreeNode(f"module{number or ''}:{frame.key}", "module", label, ops, frame)
        node.children = self._children(ops, level + 1)
        module = frame.module
        holds_change = frame.key in self.diagram.changed_inside or any(
            child.change for child in node.children
        )
        node.change = frame.change or ("inside" if holds_change else None)
        inside = tuple(child.pattern for child in node.children)
        name = re.sub(r"\d+", "", label)
        node.pattern = self._number((name, module.type, module.params, node.change, inside))
        return node

    def _op(self, op: DiagramOp) -> TreeNode:
        pattern = (
            op.op.name,
            repr((op.op.arguments, op.shape and op.shape.example)),
            op.change,
            op.blind_spots,
        )
        return TreeNode(
            op.id, "op", op.op.name, [op], change=op.change, pattern=self._number(pattern)
        )

    def _number(self, pattern: Hashable) -> int:
        return self._patterns.setdefault(pattern, len(self._patterns))


def descendants(nodes: list[TreeNode]) -> Iterator[TreeNode]:
    """Yield the nodes and all that they hold, in execution order."""
    pending = nodes[::-1]
    while pending:
        node = pending.pop()
        yield node
        pending += reversed(node.children)


def _has_something_to_show(op: DiagramOp) -> bool:
    """An op that makes nothing, such as a cast to the same dtype, would be a dead end."""
    in_layer = bool(op.frames) and op.frames[-1].module.is_layer
    is_marked = op.blind_spots or op.change or op.grad_names
    return bool(op.op.outputs or is_marked or (in_layer and op.op.used))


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
