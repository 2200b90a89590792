"""The units that ran, with their edges and their place in the module tree."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple

from catalog.graph.analysis import items
from catalog.graph.analysis.flow import Flow, Unit
from catalog.graph.analysis.index import GraphIndex
from catalog.graph.analysis.items import blind_ops, blind_spot_counts
from catalog.graph.answers import By, ModuleItem, Shape, SymbolicShape
from catalog.graph.document import Module


class Grouping(NamedTuple):
    """Layers, modules at `depth` or the outermost of `types`; or the calls of those."""

    depth: int | None = None
    types: list[str | type] | None = None
    by: By = "module"


@dataclass(frozen=True)
class Node:
    """A module or a call. `path` is the name through which a call was reached."""

    name: str
    path: str
    module: Module
    item: ModuleItem
    # Of its last result.
    shape: Shape | None
    symbolic_shape: SymbolicShape | None
    blind_spots: int


# Opens or closes the container of that name, or gives the node of that name; and how many
# containers are around it.
Event = tuple[Literal["open", "node", "close"], str, int]


class UnitGraph:
    """`Graph.edges()` with its nodes, both in execution order."""

    def __init__(self, structure: GraphIndex, grouping: Grouping) -> None:
        self.structure = structure
        flow = Flow.forward(structure)
        units = structure.op_units(*grouping)
        results: dict[Unit, str | None] = {}
        for op, unit in zip(structure.document.ops, units, strict=True):
            if unit is not None:
                results[unit] = op.outputs[0] if op.outputs else results.get(unit)
        spots = unit_blind_spots(structure, units)
        self.nodes: dict[str, Node] = {}
        for unit, result in results.items():
            name, path = flow.name(unit), path_of(structure, unit)
            module = structure.modules[path]
            item = (
                items.module_item(structure, module)
                if isinstance(unit, str)
                else items.unit_item(structure, unit, [unit])
            )
            shape = structure.tensors[result].shape if result else None
            symbolic = structure.symbolic_shape(result) if result else None
            self.nodes[name] = Node(name, path, module, item, shape, symbolic, spots.get(unit, 0))
        order = {name: place for place, name in enumerate(self.nodes)}
        self.edges = sorted(flow.edges(*grouping), key=lambda e: (order[e[1]], order[e[0]]))

    def nested(self) -> Iterator[Event]:
        """Walk the tree below the root, opening and closing each container that holds a node."""
        children: dict[str, dict[str, None]] = {}
        held: dict[str, list[str]] = {}
        for node in self.nodes.values():
            held.setdefault(node.path, []).append(node.name)
            for parent, child in pairwise(self.structure.names_along(node.path)):
                children.setdefault(parent, {})[child] = None

        def contents(path: str, level: int) -> Iterator[Event]:
            for name in held.get(path, ()):
                yield "node", name, level
            for child in children.get(path, ()):
                if child in children:
                    yield "open", child, level
                    yield from contents(child, level + 1)
                    yield "close", child, level
                else:
                    yield from contents(child, level)

        return contents("", 0)


def path_of(structure: GraphIndex, unit: Unit) -> str:
    return unit if isinstance(unit, str) else structure.calls.calls[unit].path


def unit_blind_spots(structure: GraphIndex, units: list[Unit | None]) -> dict[Unit, int]:
    """Count each unit's blind spots. A call has its module's, if one of its own ops is marked."""
    counts = blind_spot_counts(structure)
    found: dict[Unit, int] = dict(counts.items())
    for op in blind_ops(structure):
        if isinstance(unit := units[op], int):
            found[unit] = max(1, counts[structure.calls.calls[unit].module.path])
    return found


def visits(structure: GraphIndex, units: list[Unit | None]) -> list[tuple[Unit | None, list[int]]]:
    """Split the ops, in order, into runs of one unit, and single ops outside every unit."""
    found: list[tuple[Unit | None, list[int]]] = []
    last = None
    for index, (op, unit) in enumerate(zip(structure.document.ops, units, strict=True)):
        is_layer = isinstance(unit, str) and structure.modules[unit].is_layer
        visit = (unit, op.call if is_layer else 0)
        if unit is None or visit != last:
            found.append((unit, []))
        found[-1][1].append(index)
        last = visit
    return found
