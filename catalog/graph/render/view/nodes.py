"""A node of the tree, or model inputs or outputs, as a node of a view."""

from collections import Counter
from collections.abc import Iterator

from catalog.graph.answers import Shape, ViewNode
from catalog.graph.document import Module
from catalog.graph.formatting import some
from catalog.graph.render.view.diagram import DiagramOp, Port
from catalog.graph.render.view.tree import TreeNode


def port_node(ports: list[Port]) -> ViewNode:
    """One input or output, or all those beyond the first few."""
    first = ports[0]
    if len(ports) == 1:
        node = _blank(first.id, first.label, None)
        node["name"], node["shape"], node["change"] = first.name, first.tensor.shape, first.change
    else:
        node = _blank(f"{first.kind}:more", f"{len(ports)} more {first.kind}s", None)
        node["change"] = "inside" if any(port.change for port in ports) else None
    node["kind"], node["type"], node["repeat"] = first.kind, first.tensor.dtype, len(ports)
    return node


def rest_node(parent: TreeNode | None, rest: list[TreeNode]) -> ViewNode:
    """Stand in for a row of nodes that is over the limit, so that edges to it are still drawn."""
    node = _blank(
        f"rest:{rest[0].id}", f"{len(rest):,} more, not drawn", parent.id if parent else None
    )
    node["repeat"] = len(rest)
    node["change"] = "inside" if any(each.change for each in rest) else None
    return node


def view_node(
    node: TreeNode, parent: TreeNode | None, is_open: bool, spots: Counter[str]
) -> ViewNode:
    """`spots` counts the blind spots in each module."""
    drawn = _blank(node.id, node.label, parent.id if parent else None)
    # In a comparison, figures are the second version's wherever it has any.
    ops = [op for op in node.ops if op.change != "removed"] or node.ops
    drawn["kind"], drawn["repeat"], drawn["change"] = node.kind, node.repeat, node.change
    drawn["open"], drawn["expandable"] = is_open, bool(node.children)
    drawn["flops"] = sum(op.op.flops or 0 for op in ops)
    drawn["uncounted_ops"] = sum(op.op.flops is None for op in ops)
    drawn["output_bytes"] = sum(op.op.output_bytes for op in ops)
    drawn["shape"], drawn["spans"] = _result_shape(node, ops), _spans(ops)
    drawn["blind_spots"] = sum(op.blind_spots for op in ops)
    if node.frame:
        module = node.frame.module
        drawn["path"], drawn["type"], drawn["is_layer"] = module.path, module.type, module.is_layer
        drawn["settings"], drawn["source"] = module.settings, module.source
        drawn["name"], drawn["call"], drawn["params"] = node.frame.name, node.visit, module.params
        drawn["blind_spots"] = spots[module.path] if node.change != "removed" else 0
    elif modules := {module.path: module for module in _modules_in(node)}:
        first = next(iter(modules.values()))
        drawn["members"], drawn["path"], drawn["source"] = list(modules), first.path, first.source
        drawn["type"] = " + ".join(dict.fromkeys(module.type for module in modules.values()))
        drawn["params"] = sum(module.params for module in modules.values())
    elif node.kind == "ops":
        drawn["path"] = ops[0].op.module
        drawn["type"] = some(list(dict.fromkeys(op.op.name for op in ops)), 2)
    else:
        (op,) = ops
        drawn["path"], drawn["op"], drawn["source"] = op.op.module, op.index, op.op.source
        drawn["type"] = ", ".join(dict.fromkeys(op.grad_names)) or op.op.name
        drawn["settings"] = op.op.arguments
    return drawn


def _modules_in(group: TreeNode) -> Iterator[Module]:
    for member in group.children:
        yield from (member.frame.module,) if member.frame else _modules_in(member)


def _result_shape(node: TreeNode, ops: list[DiagramOp]) -> Shape | None:
    """Return the first result of a call. Where none is recorded, it is what later ops read."""
    last = node
    while last.children and not (last.frame and last.frame.call is not None):
        # A step of a loop ends with the ops that prepare the next one.
        calls = [child for child in last.children if child.kind != "op" or last.kind != "loop"]
        last = calls[-1]
    end = ops[-1].index
    if last.frame and last.frame.result and last.frame.result.made_by <= end:
        return last.frame.result.shape
    for op in reversed(ops):
        for shape, last_read in op.results:
            if last_read > end:
                return shape
    return ops[-1].shape


def _spans(ops: list[DiagramOp]) -> list[list[int]]:
    spans: list[list[int]] = []
    for op in ops:
        if spans and spans[-1][1] + 1 == op.index:
            spans[-1][1] = op.index
        else:
            spans.append([op.index, op.index])
    return spans


def _blank(id: str, label: str, parent: str | None) -> ViewNode:
    return {
        "id": id,
        "kind": "ops",
        "parent": parent,
        "label": label,
        "name": None,
        "type": "",
        "path": "",
        "open": False,
        "expandable": False,
        "is_layer": False,
        "repeat": 1,
        "members": [],
        "call": None,
        "op": None,
        "spans": [],
        "shape": None,
        "settings": {},
        "params": 0,
        "flops": 0,
        "uncounted_ops": 0,
        "output_bytes": 0,
        "source": None,
        "blind_spots": 0,
        "change": None,
    }
