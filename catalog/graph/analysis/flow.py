"""Dependencies between units, found by walking ops or autograd nodes."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from catalog.graph.analysis.index import GraphIndex, Types, Units, depth_of, reverse

Question = Literal["feeders", "consumers", "upstream", "downstream"]


@dataclass(frozen=True)
class Flow:
    """Nodes in execution order: the ops of the forward pass, or the nodes of the backward one."""

    structure: GraphIndex
    # For each node: its forward op, the nodes that feed it, and the nodes that it feeds.
    ops: Sequence[int | None]
    sources: Sequence[Sequence[int]]
    targets: Sequence[Sequence[int]]

    @classmethod
    def forward(cls, structure: GraphIndex) -> "Flow":
        return cls(
            structure,
            range(len(structure.predecessors)),
            structure.predecessors,
            structure.successors,
        )

    @classmethod
    def backward(cls, structure: GraphIndex) -> "Flow":
        backward = structure.backward()
        targets = [node.feeds for node in backward.ops]
        return cls(structure, [node.op for node in backward.ops], reverse(targets), targets)

    def edges(self, depth: int | None = None, types: Types | None = None) -> set[tuple[str, str]]:
        """Return each pair of units with only nodes outside every unit between them."""
        units = self._on_nodes(self.structure.units(depth, types))
        ops = self.structure.document.ops
        self_edges = depth is None and types is None
        edges = set()
        # For each node, the calls whose values it carries: their unit, and their number or -1
        # where several calls of that unit have met. So a long loop's sets stay small.
        carried: list[dict[str, int]] = []
        for unit, op, sources in zip(units, self.ops, self.sources, strict=True):
            arriving = _merge([carried[source] for source in sources])
            if unit is None or op is None:
                carried.append(arriving)
                continue
            call = ops[op].call
            for source_unit, source_call in arriving.items():
                if source_unit != unit or (self_edges and source_call != call):
                    edges.add((source_unit, unit))
            carried.append({unit: call})
        return edges

    def ask(self, question: Question, name: str, depth: int | None = None) -> list[str]:
        """Return the units that answer `question` about a module, in execution order."""
        module = self.structure.module(name)
        units = self.units_for(name, depth)
        step = self.sources if question in ("feeders", "upstream") else self.targets
        direct = question in ("feeders", "consumers")
        own = [node for node, unit in enumerate(units) if unit == module.path]

        reached: set[int] = set()
        pending = list(own)
        while pending:
            for node in step[pending.pop()]:
                if node not in reached:
                    reached.add(node)
                    if not direct or units[node] is None:
                        pending.append(node)
        found = [node for node in reached if units[node] not in (None, module.path)]
        if direct and depth is None and module.is_layer:
            found += self._met_by_another_call(own, step, units)
        return list(
            dict.fromkeys(unit for node in sorted(found) if (unit := units[node]) is not None)
        )

    def units_for(self, name: str, depth: int | None = None) -> Units:
        """Return each node's unit in a question about a module."""
        module = self.structure.module(name)
        if depth is None and not module.is_layer:
            depth = depth_of(module.path)
        return self._units_around([module.path], depth)

    def path(self, start: str, end: str) -> list[str]:
        """Return the units on a route with the fewest nodes, or nothing if there is none.

        Among equal routes, it takes the earliest node at each step.
        """
        first, last = self.structure.module(start).path, self.structure.module(end).path
        units = self._units_around([first, last], None)
        came_from: dict[int, int | None] = {
            node: None for node, unit in enumerate(units) if unit == first
        }
        pending = deque(came_from)
        while pending:
            node: int | None = pending.popleft()
            if node is not None and units[node] == last:
                route = []
                while node is not None:
                    route.append(node)
                    node = came_from[node]
                return self._visits(reversed(route), units)
            assert node is not None
            for target in sorted(self.targets[node]):
                if target not in came_from:
                    came_from[target] = node
                    pending.append(target)
        return []

    def loops(self) -> dict[str, tuple[int, int]]:
        """For each layer that feeds itself: the first of its nodes that feeds, and that is fed."""
        structure = self.structure
        units = self._on_nodes(structure.units())
        own: dict[str, list[int]] = {}
        calls: dict[str, set[int]] = {}
        for node, op in enumerate(self.ops):
            if op is not None:
                for path in structure.scopes[op]:
                    if structure.modules[path].is_layer:
                        own.setdefault(path, []).append(node)
                        calls.setdefault(path, set()).add(structure.document.ops[op].call)
        return {
            path: (min(feeding), min(self._met_by_another_call(nodes, self.targets, units)))
            for path, nodes in own.items()
            if len(calls[path]) > 1
            and (feeding := self._met_by_another_call(nodes, self.sources, units))
        }

    def _on_nodes(self, units: Units) -> Units:
        return [None if op is None else units[op] for op in self.ops]

    def _units_around(self, asked: list[str], depth: int | None) -> Units:
        """Assign units such that each module asked about is one."""
        structure = self.structure
        return self._on_nodes(
            [
                next((path for path in reversed(scope) if path in asked), unit)
                for scope, unit in zip(structure.scopes, structure.units(depth), strict=True)
            ]
        )

    def _met_by_another_call(
        self, own: list[int], step: Sequence[Sequence[int]], units: Units
    ) -> list[int]:
        """Return a layer's nodes that are one step, between units, from another of its calls."""
        ops = self.structure.document.ops
        calls = {node: ops[op].call for node in own if (op := self.ops[node]) is not None}
        met = []
        # Two different calls are enough to know that one of them is not a given node's own.
        seen: dict[int, set[int]] = {}
        pending = list(calls.items())
        while pending:
            origin, call = pending.pop()
            for node in step[origin]:
                if node in calls:
                    if calls[node] != call:
                        met.append(node)
                elif units[node] is None:
                    passed = seen.setdefault(node, set())
                    if call not in passed and len(passed) < 2:
                        passed.add(call)
                        pending.append((node, call))
        return met

    @staticmethod
    def _visits(route: Iterable[int], units: Units) -> list[str]:
        visits: list[str] = []
        for node in route:
            unit = units[node]
            if unit is not None and visits[-1:] != [unit]:
                visits.append(unit)
        return visits


def _merge(parts: list[dict[str, int]]) -> dict[str, int]:
    if len(parts) == 1:
        return parts[0]
    merged: dict[str, int] = {}
    for part in parts:
        for unit, call in part.items():
            merged[unit] = call if merged.get(unit, call) == call else -1
    return merged
