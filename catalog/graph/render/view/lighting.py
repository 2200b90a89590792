"""What a selection is related to, found as a question by call finds it, and given as view nodes.

A closed box hides which of its inputs reach which outputs, so a walk of the drawing would light
too much.
"""

from collections.abc import Sequence
from typing import Any, Literal

from catalog.graph.analysis.flow import Flow, Unit, carry
from catalog.graph.answers import Lighting, LitEdge, LitRole
from catalog.graph.render.view.tree import NodeTree, TreeNode, descendants
from catalog.graph.render.view.visible import VisibleSubgraph

Side = Literal["source", "target"]
_SIDES: tuple[Side, Side] = ("target", "source")


def light(
    visible: VisibleSubgraph, selected: list[TreeNode], node_id: str | None, *, direct: bool
) -> Lighting:
    """Light around the drawn node `node_id` if there is one, and else around `selected`."""
    tree, routes = visible.tree, visible.tree.diagram.routes
    nodes, drawn_in = visible.nodes()
    drawn_ids = {node["id"] for node in nodes}
    if node_id in drawn_ids:
        selected = [n for row in visible.inside.values() for n in row if n.id == node_id]
    own = {op.id for node in selected for op in node.ops}
    own |= {end for end, holder in drawn_in.items() if holder == node_id}
    depth = _depth_of_units(tree, selected[0]) if selected else None
    units, leaves = routes.units(depth), _leaves(tree)

    def holder(node: TreeNode) -> str:
        """Return the node's own id if it is drawn, and else that of what hides it."""
        ops = (drawn_in[op.id] for op in node.ops if op.id in drawn_in)
        return node.id if node.id in drawn_ids else next(ops)

    def goes_on(node: int) -> bool:
        return not direct or units[node] is None

    roles: dict[str, LitRole] = {}
    edges: dict[tuple[str, str], Side] = {}
    for side in _SIDES:
        step = routes.targets if side == "target" else routes.sources
        starts = (far for near, end in enumerate(routes.ends) if end in own for far in step[near])
        passed, met = set(own), set()
        for node in sorted(Flow.reach(starts, step, goes_on)):
            if (end := routes.ends[node]) is None or end in own or end not in drawn_in:
                continue
            met.add(end)
            if goes_on(node):
                passed.add(end)
            if units[node] is None:
                roles.setdefault(drawn_in[end], "between")
            elif end in leaves:
                roles[holder(_drawn_unit(tree, leaves[end], depth))] = side
            else:
                roles[drawn_in[end]] = side
        for source, target, _ in tree.diagram.edges:
            near, far = (source, target) if side == "target" else (target, source)
            if near in passed and near in drawn_in and far in met:
                edges[drawn_in[source], drawn_in[target]] = side
    roles.update(dict.fromkeys(map(holder, selected), "selected"))
    if node_id in drawn_ids:
        roles[node_id] = "selected"
    lit: list[LitEdge] = [
        {"source": source, "target": target, "side": side}
        for (source, target), side in edges.items()
        if source != target
    ]
    return {"nodes": roles, "edges": lit}


def every_lighting(visible: VisibleSubgraph) -> dict[str, Any]:
    """Work out what each node reaches, for a page that has no server to ask.

    This is the `Reach` of api/dashboard/src/standalone/data.ts. `visible` has every node open.
    """
    tree, routes = visible.tree, visible.tree.diagram.routes
    drawn_in, leaves = visible.nodes()[1], _leaves(tree)
    ends = [drawn_in.get(end or "") for end in routes.ends]

    def both_sides(stops: Sequence[Unit | None]) -> dict[str, list[list[int]]]:
        forwards = range(len(stops))
        return {
            "source": _reached_sets(routes.sources, forwards, stops),
            "target": _reached_sets(routes.targets, forwards[::-1], stops),
        }

    levels = {}
    for depth in {None, *(_depth_of_units(tree, node) for node in descendants(tree.top))}:
        units = routes.units(depth)
        # Each unit as the node to light, with a call's name and class. Nodes refer to these.
        listed: dict[tuple[str | None, ...], int] = {}
        places = []
        for unit, end in zip(units, ends, strict=True):
            entry: tuple[str | None, ...] = (end,)
            if isinstance(unit, int):
                call = tree.diagram.index.calls.calls[unit]
                drawn = _drawn_unit(tree, leaves[end], depth).id if end else None
                entry = (drawn, call.name, call.module.type)
            places.append(None if unit is None else listed.setdefault(entry, len(listed)))
        levels[str(depth or "layers")] = {"units": [*listed], "of": places, **both_sides(units)}
    return {
        "ends": ends,
        "all": both_sides([None] * len(ends)),
        "levels": dict(sorted(levels.items())),
    }


def _reached_sets(
    step: Sequence[Sequence[int]], order: range, stops: Sequence[Unit | None]
) -> list[list[int]]:
    """For each node, give the nodes that it reaches by `step`, going no further than a stop.

    Written out, the sets would grow with the square of the graph. So each row names another node
    whose set it includes, or -1, and then the starts and stops of the ranges that it adds:

        [-1, 3, 4]          {3}
        [7, 0, 2, 8, 9]     all that node 7 reaches, and {0, 1, 8}
    """
    rows: list[list[int]] = [[] for _ in step]
    bits = [0] * len(step)

    def gives(node: int, arriving: int) -> int:
        return 1 << node | (arriving if stops[node] is None else 0)

    for node, arriving in carry(step, gives, 0, order=order):
        passed = (other for other in step[node] if stops[other] is None)
        base = max(passed, key=lambda other: bits[other].bit_count(), default=-1)
        added = arriving if base < 0 else arriving ^ bits[base]
        bits[node] = arriving if stops[node] is None else 0
        bounds, flips = [], added ^ added << 1
        while flips:
            bounds.append(flips.bit_length() - 1)
            flips ^= 1 << bounds[-1]
        rows[node] = [base, *reversed(bounds)]
    return rows


def _leaves(tree: NodeTree) -> dict[str, TreeNode]:
    return {node.id: node for node in descendants(tree.top) if node.kind == "op"}


def _drawn_unit(tree: NodeTree, leaf: TreeNode, depth: int | None) -> TreeNode:
    """Return the outermost box around an op that is a layer's, or at least `depth` deep."""
    for level, frame in enumerate(leaf.ops[0].frames, 1):
        if frame.module.is_layer or (depth is not None and level >= depth):
            # A list that is not drawn has no box, and its members stand in for it.
            for node in tree.ancestry(leaf):
                if node.frame and node.frame.key == frame.key:
                    return node
    return leaf


def _depth_of_units(tree: NodeTree, node: TreeNode) -> int | None:
    """As in questions, the neighbours of a container are modules at its own depth."""
    if node.frame is None or node.frame.module.is_layer:
        return None
    return tree.diagram.index.depth(node.frame.key)
