"""The part of a tree that one view shows: what is open, what fits, and the edges between."""

from collections.abc import Iterable
from itertools import groupby

from catalog.graph.analysis import items
from catalog.graph.analysis.blind_spots import blind_spot_counts
from catalog.graph.answers import View, ViewEdge, ViewNode
from catalog.graph.formatting import counted
from catalog.graph.render.view.diagram import Port
from catalog.graph.render.view.edges import edges_between
from catalog.graph.render.view.folding import folded
from catalog.graph.render.view.nodes import port_node, rest_node, view_node
from catalog.graph.render.view.tree import NodeTree, TreeNode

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
