"""The part of a tree that one view shows: what is open and fits, as nodes and edges to draw."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import groupby

from catalog.graph.analysis import items
from catalog.graph.analysis.items import blind_spot_counts
from catalog.graph.answers import View, ViewEdge, ViewNode
from catalog.graph.document import Module
from catalog.graph.formatting import counted, some
from catalog.graph.render.view.diagram import DiagramGraph, DiagramOp, Edge, Port, Shapes
from catalog.graph.render.view.tree import NodeTree, TreeNode, folded

Pair = tuple[str, str]


# Beyond this many inputs or outputs, as with a cache, all but the first few are one node.
_MAX_PORTS = 6
_PORTS_KEPT = {"input": 3, "output": 1}


class VisibleSubgraph:
    """What is drawn when `opened` are open and `selected` is in sight, in `limit` nodes."""

    def __init__(
        self, tree: NodeTree, opened: Iterable[str], selected: TreeNode | None, limit: int
    ) -> None:
        self.tree, self._selected = tree, selected
        self._ports = {kind: _port_groups(tree.diagram.ports, kind) for kind in _PORTS_KEPT}
        pinned = set(tree.ancestry(selected))
        opened = {*opened, *(node.id for node in pinned if node is not selected)}
        # What is in each open node and in the root, and which of that is over the limit.
        self.inside: dict[TreeNode | None, list[TreeNode]] = {}
        self._hidden: set[TreeNode] = set()
        # Level by level, so that the limit costs details and not the top level.
        room = limit - sum(map(len, self._ports.values()))
        pending: list[TreeNode | None] = [None]
        for parent in pending:  # Grows as it goes.
            nodes = tree.top if parent is None else parent.children
            if parent is None or parent.kind == "module" or _is_step(parent):
                nodes = folded(nodes, opened, pinned)
            fits = len(nodes) if len(nodes) <= room else max(room - 1, 0)
            hidden = {n for n in nodes[fits:] if pinned.isdisjoint((n, *n.children))}
            drawn = [node for node in nodes if node not in hidden]
            room -= len(drawn) + bool(hidden)
            self._hidden |= hidden
            self.inside[parent] = nodes if drawn or parent is None else []
            pending += [node for node in drawn if node.id in opened and node.children]

    def nodes(self) -> tuple[list[ViewNode], dict[str, str]]:
        """Return the nodes in order, and the id of the one that holds each op and port."""
        spots = blind_spot_counts(self.tree.diagram.index)
        nodes: list[ViewNode] = []
        drawn_in: dict[str, str] = {}

        def add_ports(kind: str) -> None:
            for ports in self._ports[kind]:
                nodes.append(port_node(ports))
                drawn_in.update({port.id: nodes[-1]["id"] for port in ports})

        def add_inside(parent: TreeNode | None) -> None:
            for is_hidden, row in groupby(self.inside[parent], self._hidden.__contains__):
                members = list(row)
                if is_hidden:
                    nodes.append(rest_node(parent, members))
                    drawn_in.update({op.id: nodes[-1]["id"] for n in members for op in n.ops})
                    continue
                for node in members:
                    is_open = bool(self.inside.get(node))
                    nodes.append(view_node(node, parent, is_open, spots))
                    if is_open:
                        add_inside(node)
                    else:
                        drawn_in.update(dict.fromkeys((op.id for op in node.ops), node.id))

        add_ports("input")
        add_inside(None)
        add_ports("output")
        return nodes, drawn_in

    def view(self, max_edges: int, notes: list[str]) -> View:
        diagram = self.tree.diagram
        nodes, drawn_in = self.nodes()
        order = [node["id"] for node in nodes]
        edges = edges_between(diagram, drawn_in, order[::-1] if diagram.is_backward else order)
        notes = [*diagram.notes, *notes]
        if hidden := len(self._hidden):
            notes.append(f"Not drawn: {counted(hidden, 'node')}. Close a module to make room.")
        if len(edges) > max_edges:
            notes.append(f"Not drawn: the {counted(len(edges) - max_edges, 'longest edge')}.")
            edges = _shortest(edges, order, max_edges)
        return {
            "nodes": nodes,
            "edges": edges,
            "open": [node["id"] for node in nodes if node["open"]],
            "selected": self._selected.id if self._selected else None,
            "hidden": hidden,
            "notes": notes,
            "blind_spots": items.blind_spot_items(diagram.index.document),
        }


def _is_step(node: TreeNode) -> bool:
    return node.kind == "loop" and node.repeat == 1


def _port_groups(ports: list[Port], kind: str) -> list[list[Port]]:
    ports = [port for port in ports if port.kind == kind]
    if len(ports) <= _MAX_PORTS:
        return [[port] for port in ports]
    kept = _PORTS_KEPT[kind]
    return [*([port] for port in ports[:kept]), ports[kept:]]


def _shortest(edges: list[ViewEdge], order: list[str], count: int) -> list[ViewEdge]:
    place = {node: number for number, node in enumerate(order)}
    return sorted(edges, key=lambda e: abs(place[e["target"]] - place[e["source"]]))[:count]


def port_node(ports: list[Port]) -> ViewNode:
    """One input or output, or all those beyond the first few."""
    first = ports[0]
    if len(ports) == 1:
        node = _blank(first.id, first.label, None)
        node["name"], node["change"] = first.name, first.change
        node["shape"], node["symbolic_shape"] = first.shape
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
    drawn["shape"], drawn["symbolic_shape"] = _result_shape(node, ops) or (None, None)
    drawn["spans"] = _spans(ops)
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


def _result_shape(node: TreeNode, ops: list[DiagramOp]) -> Shapes | None:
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
        "symbolic_shape": None,
        "settings": {},
        "params": 0,
        "flops": 0,
        "uncounted_ops": 0,
        "output_bytes": 0,
        "source": None,
        "blind_spots": 0,
        "change": None,
    }


def edges_between(
    diagram: DiagramGraph, drawn_in: Mapping[str, str], order: list[str]
) -> list[ViewEdge]:
    """`drawn_in` maps each op, input and output to its node. `order` follows the flow."""
    present, former = _lifted(diagram.edges, drawn_in), _lifted(diagram.former_edges, drawn_in)
    added = _lifted(diagram.added_edges, drawn_in).keys() - former.keys()
    listed = _lifted(diagram.removed_edges, drawn_in)
    removed = {pair: shape for pair, shape in listed.items() if pair not in present}
    skips = _skips(present, order) | (_skips(former, order) & removed.keys())
    return [
        {
            "source": pair[0],
            "target": pair[1],
            "shape": shape.example if shape else None,
            "symbolic_shape": shape.symbolic if shape else None,
            "skip": pair in skips,
            "change": "added" if pair in added else "removed" if pair in removed else None,
        }
        for pair, shape in (present | removed).items()
    ]


def _lifted(edges: list[Edge], drawn_in: Mapping[str, str]) -> dict[Pair, Shapes | None]:
    lifted: dict[Pair, Shapes | None] = {}
    for edge in edges:
        source, target = drawn_in.get(edge.source), drawn_in.get(edge.target)
        if source and target and source != target:
            lifted.setdefault((source, target), edge.shape)
    return lifted


def _skips(edges: Collection[Pair], order: list[str]) -> set[Pair]:
    """Return the edges whose ends are also joined by a longer route."""
    place = {node: number for number, node in enumerate(order)}
    sources: list[list[int]] = [[] for _ in order]
    for source, target in edges:
        if place[source] < place[target]:
            sources[place[target]].append(place[source])
    # As bits: all that is upstream of each node, and all that is two or more steps upstream.
    upstream, far = [0] * len(order), [0] * len(order)
    for node, feeders in enumerate(sources):
        for feeder in feeders:
            far[node] |= upstream[feeder]
            upstream[node] |= upstream[feeder] | 1 << feeder
    return {pair for pair in edges if far[place[pair[1]]] >> place[pair[0]] & 1}
