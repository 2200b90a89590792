"""Cuts one view from an outline: what is open, what fits, and the edges between."""

from collections.abc import Iterable

from catalog.graph.analysis import items
from catalog.graph.analysis.blind_spots import blind_spot_counts
from catalog.graph.answers import View, ViewEdge, ViewNode
from catalog.graph.formatting import counted, parent_of, some
from catalog.graph.render.view.edges import edges_between
from catalog.graph.render.view.folding import folded
from catalog.graph.render.view.nodes import end_node, part_node, rest_node
from catalog.graph.render.view.outline import MAX_VISITS, Outline, Part


class Cut:
    """The parts that are drawn when `opened` are open, and `selected` is in sight."""

    def __init__(
        self, outline: Outline, opened: Iterable[str], selected: Part | None, limit: int
    ) -> None:
        self._outline, self._selected = outline, selected
        pinned: set[Part] = set()
        part = selected
        while part is not None:
            pinned.add(part)
            part = outline.parents.get(part)
        opened = {*opened, *(part.id for part in pinned if part is not selected)}
        # What is drawn in each open part, and in the root, and what is over the limit there.
        self.inside: dict[Part | None, list[Part]] = {}
        self._over: dict[Part | None, list[Part]] = {}
        # Level by level, so that the limit costs details and not the outline.
        room = limit - len(outline.scene.ends)
        pending: list[Part | None] = [None]
        for parent in pending:  # Grows as it goes.
            parts = outline.top if parent is None else parent.children
            if parent is None or parent.kind == "module":
                parts = folded(parts, opened, pinned)
            fits = len(parts) if len(parts) <= room else max(room - 1, 0)
            drawn: list[Part] = []
            for number, part in enumerate(parts):
                is_needed = not pinned.isdisjoint((part, *part.children))
                is_drawn = number < fits or is_needed
                (drawn if is_drawn else self._over.setdefault(parent, [])).append(part)
            room -= len(drawn) + (parent in self._over)
            self.inside[parent] = drawn
            pending += [part for part in drawn if part.id in opened and part.children]

    def view(self, max_edges: int, notes: list[str]) -> View:
        scene = self._outline.scene
        spots = blind_spot_counts(scene.structure)
        nodes = [end_node(end) for end in scene.ends if end.kind == "input"]
        shown_in = {end.id: end.id for end in scene.ends}

        def add(parent: Part | None) -> None:
            for part in self.inside[parent]:
                is_open = bool(self.inside.get(part))
                nodes.append(part_node(part, parent, is_open, spots))
                if is_open:
                    add(part)
                else:
                    shown_in.update(dict.fromkeys((step.id for step in part.steps), part.id))
            if over := self._over.get(parent):
                nodes.append(rest_node(parent, len(over)))
                shown_in.update({step.id: nodes[-1]["id"] for part in over for step in part.steps})

        add(None)
        nodes += [end_node(end) for end in scene.ends if end.kind == "output"]
        order = [node["id"] for node in nodes]
        edges = edges_between(scene, shown_in, order[::-1] if scene.is_backward else order)
        hidden = sum(map(len, self._over.values()))
        notes = [*notes, *self._loop_notes()]
        if hidden:
            notes.append(f"Not drawn: {counted(hidden, 'node')}. Close a module to make room.")
        if len(edges) > max_edges:
            notes.append(f"Not drawn: the {counted(len(edges) - max_edges, 'longest edge')}.")
            edges = _shortest(edges, nodes, max_edges)
        return {
            "nodes": nodes,
            "edges": edges,
            "open": [node["id"] for node in nodes if node["open"]],
            "selected": self._selected.id if self._selected else None,
            "hidden": hidden,
            "notes": notes,
            "blind_spots": items.blind_spot_items(scene.structure.document),
        }

    def _loop_notes(self) -> list[str]:
        """A loop's edges from a module to itself are not drawn, so say where there is one."""
        loops = {
            part.box.module.path: part.box.module.calls
            for parts in self.inside.values()
            for part in parts
            if part.box and part.visit is None and part.box.module.calls > MAX_VISITS
        }
        outermost = [f"{path} (×{loops[path]:,})" for path in loops if parent_of(path) not in loops]
        return [f"Called many times and drawn once: {some(outermost)}."] if outermost else []


def _shortest(edges: list[ViewEdge], nodes: list[ViewNode], count: int) -> list[ViewEdge]:
    place = {node["id"]: number for number, node in enumerate(nodes)}
    return sorted(edges, key=lambda edge: abs(place[edge["target"]] - place[edge["source"]]))[
        :count
    ]
