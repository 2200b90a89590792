"""What a selection is related to, found on the ops and given as the nodes of a view.

A closed box hides which of its inputs reach which outputs, so a walk of the drawing would light
too much.
"""

from typing import Literal

from catalog.graph.answers import Lighting, LitEdge, LitRole
from catalog.graph.render.view.tree import TreeNode, descendants
from catalog.graph.render.view.visible import VisibleSubgraph

Side = Literal["source", "target"]


def light(
    visible: VisibleSubgraph, selected: list[TreeNode], node_id: str | None, *, direct: bool
) -> Lighting:
    """Light around the drawn node `node_id` if there is one, and else around `selected`."""
    tree = visible.tree
    nodes, drawn_in = visible.nodes()
    drawn_ids = {node["id"] for node in nodes}
    if node_id in drawn_ids:
        selected = [n for row in visible.inside.values() for n in row if n.id == node_id]
    own = {op.id for node in selected for op in node.ops}
    own |= {end for end, holder in drawn_in.items() if holder == node_id}
    leaves = {node.id: node for node in descendants(tree.top) if node.kind == "op"}
    depth = _depth_of_units(selected)

    def holder(node: TreeNode) -> str:
        """Return the node's own id if it is drawn, and else that of what hides it."""
        ops = (drawn_in[op.id] for op in node.ops if op.id in drawn_in)
        return node.id if node.id in drawn_ids else next(ops)

    def unit_of(end: str) -> str | None:
        """Return what to light for an op in a layer or a sibling module, or for a port."""
        if end not in leaves:
            return drawn_in.get(end)
        # The members of a list that is not drawn stand in for it.
        keys = {
            frame.key
            for level, frame in enumerate(leaves[end].ops[0].frames)
            if frame.module.is_layer or (depth is not None and level >= depth)
        }
        units = [n for n in tree.ancestry(leaves[end]) if n.frame and n.frame.key in keys]
        return holder(units[-1]) if units else None

    roles: dict[str, LitRole] = {}
    edges: dict[tuple[str, str], Side] = {}
    sides: tuple[Side, Side] = ("target", "source")
    for side in sides:
        steps: dict[str, list[str]] = {}
        for edge in tree.diagram.edges:
            near, far = edge[:2] if side == "target" else edge[1::-1]
            steps.setdefault(near, []).append(far)
        pending, reached = list(own), set(own)
        for near in pending:  # Grows as it goes.
            for far in steps.get(near, ()):
                if far not in drawn_in or near not in drawn_in or far in own:
                    continue
                pair = drawn_in[near], drawn_in[far]
                edges[pair if side == "target" else pair[::-1]] = side
                if far in reached:
                    continue
                reached.add(far)
                if unit := unit_of(far):
                    roles[unit] = side
                else:
                    roles.setdefault(drawn_in[far], "between")
                if not (direct and unit):
                    pending.append(far)
    roles.update(dict.fromkeys(map(holder, selected), "selected"))
    if node_id in drawn_ids:
        roles[node_id] = "selected"
    lit: list[LitEdge] = [
        {"source": source, "target": target, "side": side}
        for (source, target), side in edges.items()
        if source != target
    ]
    return {"nodes": roles, "edges": lit}


def _depth_of_units(selected: list[TreeNode]) -> int | None:
    """As in questions, the neighbours of a container are modules at its own depth."""
    frame = selected[0].frame if selected else None
    if frame is None or frame.module.is_layer:
        return None
    return [each.key for each in selected[0].ops[0].frames].index(frame.key)
