"""The units that ran, with their edges and their place in the module tree."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from catalog.graph.analysis.blind_spots import blind_spot_counts
from catalog.graph.analysis.flow import Flow
from catalog.graph.analysis.index import GraphIndex, Types, Units
from catalog.graph.answers import Shape
from catalog.graph.document import Module


@dataclass(frozen=True)
class Unit:
    module: Module
    # Of its last result.
    shape: Shape | None
    blind_spots: int


class UnitGraph:
    """`Graph.edges()` with its nodes, both in execution order."""

    def __init__(self, structure: GraphIndex, depth: int | None, types: Types | None) -> None:
        self.structure = structure
        types = settled(types)
        shapes: dict[str, Shape | None] = {}
        for op, path in zip(structure.document.ops, structure.units(depth, types), strict=True):
            if path is not None:
                made = [structure.tensors[name].shape for name in op.outputs[:1]]
                shapes[path] = made[0] if made else shapes.get(path)
        spots = blind_spot_counts(structure)
        self.units = {
            path: Unit(structure.modules[path], shape, spots[path])
            for path, shape in shapes.items()
        }
        order = {path: place for place, path in enumerate(self.units)}
        edges = Flow.forward(structure).edges(depth, types)
        self.edges = sorted(edges, key=lambda edge: (order[edge[1]], order[edge[0]]))

    def nested(self) -> Iterator[tuple[Literal["open", "unit", "close"], Module]]:
        """Walk the tree below the root, opening and closing each container that holds a unit."""
        children: dict[str, dict[str, None]] = {}
        for path in self.units:
            scope = self.structure.scope(path)
            for parent, child in pairwise(scope):
                children.setdefault(parent, {})[child] = None

        def walk(path: str) -> Iterator[tuple[Literal["open", "unit", "close"], Module]]:
            module = self.structure.modules[path]
            is_box = bool(path) and path in children
            if is_box:
                yield "open", module
            if path in self.units:
                yield "unit", module
            for child in children.get(path, ()):
                yield from walk(child)
            if is_box:
                yield "close", module

        return walk("")


def settled(types: Types | None) -> list[str | type] | None:
    """Return `types` in a form that can be read twice."""
    if types is None:
        return None
    return [types] if isinstance(types, str | type) else list(types)


def visits(structure: GraphIndex, units: Units) -> list[tuple[str | None, list[int]]]:
    """Split the ops, in order, into runs of one unit, and single ops outside every unit."""
    found: list[tuple[str | None, list[int]]] = []
    last = None
    for index, (op, unit) in enumerate(zip(structure.document.ops, units, strict=True)):
        is_layer = unit is not None and structure.modules[unit].is_layer
        visit = (unit, op.call if is_layer else 0)
        if unit is None or visit != last:
            found.append((unit, []))
        found[-1][1].append(index)
        last = visit
    return found
