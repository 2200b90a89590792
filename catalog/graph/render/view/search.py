"""Finds the nodes of a tree that a name stands for, and those to open in a comparison."""

import re
from collections.abc import Callable

from catalog.errors import NotFound
from catalog.graph.render.view.diagram import Frame
from catalog.graph.render.view.tree import NodeTree, TreeNode, descendants, folded
from catalog.graph.render.view.visible import VisibleSubgraph

# An op's node. In a comparison, one that only the first version has is a former one.
_OP_ID = re.compile(r"(?P<former>former-)?op:(?P<index>\d{1,9})")


def _visits(
    tree: NodeTree, wanted: Callable[[Frame], bool], *, removed: bool = False
) -> list[TreeNode]:
    return [
        node
        for node in descendants(tree.top)
        if node.frame and (node.change == "removed") == removed and wanted(node.frame)
    ]


def find_calls(tree: NodeTree, name: str, notes: list[str]) -> list[TreeNode]:
    """Return the calls made through a name, or the op with an id such as `op:12`.

    For a module that is not drawn, return its members, and for such an op its module.
    """
    if found := tree.modules.get(name) or _visits(tree, lambda frame: frame.name == name):
        return found
    index = tree.diagram.index
    if name not in index.modules and (op := _OP_ID.fullmatch(name)):
        if found := [node for node in descendants(tree.top) if node.id == name]:
            return found
        if op["former"] or int(op["index"]) >= len(index.document.ops):
            raise NotFound(
                f"There is no op {op['index']}. The graph has {len(index.document.ops)}."
            )
        notes.append(f"Op {op['index']} is not drawn in this view.")
        holder = index.document.ops[int(op["index"])].module
        return find_calls(tree, holder, []) if holder else []
    stem, _, number = name.rpartition("#")
    is_call = number.isdecimal() and name not in index.modules
    path = index.module(stem if is_call else name).path
    if not is_call:
        found = _visits(tree, lambda frame: frame.module.path == path)
        if found := found or _visits(tree, lambda frame: index.scope(frame.key)[-2] == path):
            return found
    reason = "no gradient passes through it" if tree.diagram.is_backward else "it ran no op"
    notes.append(f"{name} is not drawn: {reason}.")
    return next((tree.modules[p][:1] for p in index.scope(path)[::-1] if p in tree.modules), [])


def find_change(tree: NodeTree, path: str, *, removed: bool, notes: list[str]) -> TreeNode | None:
    """Return the node that shows a change listed at `path`, of the first version if `removed`.

    `path` is a module's, or an op's id.
    """
    if path not in tree.diagram.index.modules and _OP_ID.fullmatch(path):
        return next(iter(find_calls(tree, "former-" + path if removed else path, notes)), None)
    if removed:
        if gone := _visits(tree, lambda frame: frame.module.path == path, removed=True):
            return gone[0]
        path = tree.diagram.counterparts.get(path, path)
        if path not in tree.diagram.index.modules:
            notes.append(f"{path} is not drawn: it ran no op.")
            return None
    calls = _visits(tree, lambda frame: frame.module.path == path)
    if path and not calls:
        calls = find_calls(tree, path, notes)

    def holder(node: TreeNode) -> TreeNode | None:
        return next((each for each in tree.ancestry(node) if each.frame), None)

    ops = [node for node in descendants(calls or tree.top) if node.kind == "op" and node.change]
    own = [op for op in ops if (holder(op) in calls if calls else holder(op) is None)]

    def rank(node: TreeNode) -> tuple[bool, bool, bool]:
        return not node.change, (node.change == "removed") != removed, node.change == "inside"

    best = min([*calls, *own], key=rank, default=None)
    # An op whose sources changed says more than the container around it, and less than a layer.
    if best and best.change == "inside" and best.frame and not best.frame.module.is_layer:
        return min(own, key=rank, default=best)
    return best


def around_changes(tree: NodeTree, limit: int) -> set[str]:
    """Open level after level of what holds a change, while the view has at most `limit` nodes."""
    changed = [node for node in descendants(tree.top) if node.change]
    # A new source is most often the result of an edit elsewhere, which is the place to look.
    edits = [node for node in changed if node.change != "inside"]
    wanted = {each for node in edits or changed for each in tree.ancestry(node)}
    opened: set[str] = set()
    # Blocks that are alike changed alike, so one of them is opened.
    seen: set[int] = set()
    while True:
        visible = VisibleSubgraph(tree, opened, None, len(tree.diagram.ops) + limit)
        drawn = [node for nodes in visible.inside.values() for node in nodes]
        room, before = limit - len(drawn), len(opened)
        for shown in drawn:
            members = shown.children if shown.kind == "run" else []
            node = next((member for member in members if member in wanted), shown)
            if node not in wanted or node.id in opened or node.pattern in seen:
                continue
            is_layer = node.frame is not None and node.frame.module.is_layer
            holds_edit = any(child in wanted for child in node.children)
            if (
                node.change not in ("inside", "renamed")
                or not holds_edit
                or (is_layer and not edits)
            ):
                continue
            if (size := len(folded(node.children, (), ()))) <= room:
                opened.add(node.id)
                seen.add(node.pattern)
                room -= size
        if len(opened) == before:
            return opened
