"""One pass of a model as a graph of nodes, and the edges between its units."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import or_
from typing import Literal, TypeVar

from catalog.graph.analysis.index import GraphIndex, Types
from catalog.graph.analysis.ports import Port
from catalog.graph.answers import By

T = TypeVar("T")
U = TypeVar("U", bound=Hashable)


Relation = Literal["feeders", "consumers", "upstream", "downstream"]
# A module's path, or a call's position.
Unit = str | int


def carry(
    sources: Sequence[Sequence[int]],
    gives: Callable[[int, T], T | None],
    nothing: T,
    *,
    entering: Mapping[int, T] | None = None,
    order: Iterable[int] | None = None,
    merge: Callable[[T, T], T] = or_,
) -> Iterator[tuple[int, T]]:
    """Yield each node with what arrives at it: the merge of what its `sources` hand on.

    A node hands on `gives(node, arriving)`. Where that is None, the node is outside the chosen
    units and hands on what arrived. `entering` arrives from outside the graph, as an input does.

    `order` lists sources before their readers, and may leave nodes out. Pass successors and a
    descending order to go against the flow. Values are shared, so `merge` must not change them.

    In `c(a(x) + b(x))` the nodes are a, b, add and c. If each layer gives its own name, and add
    gives None, then {a, b} arrives at add, and so at c.
    """
    handed_on: dict[int, T] = {}
    for node in range(len(sources)) if order is None else order:
        arriving = nothing
        for source in sources[node]:
            if source in handed_on:
                part = handed_on[source]
                arriving = part if arriving is nothing else merge(arriving, part)
        if entering and node in entering:
            arriving = entering[node] if arriving is nothing else merge(arriving, entering[node])
        given = gives(node, arriving)
        if value := (arriving if given is None else given):
            handed_on[node] = value
        yield node, arriving


def nearest_units(
    sources: Sequence[Sequence[int]],
    units: Sequence[U | None],
    *,
    entering: Mapping[int, frozenset[U]] | None = None,
    order: Iterable[int] | None = None,
) -> Iterator[tuple[int, frozenset[U]]]:
    """Yield each node with the units that feed it, seeing through nodes whose unit is None."""

    def own(node: int, _: frozenset[U]) -> frozenset[U] | None:
        unit = units[node]
        return None if unit is None else frozenset((unit,))

    return carry(sources, own, frozenset(), entering=entering, order=order)


@dataclass(frozen=True)
class Flow:
    """The nodes of the forward or the backward pass, in execution order.

    An op may have several nodes in either, so a node's number is not an op's index.
    """

    structure: GraphIndex
    # For each node: its forward op, and the nodes that feed it.
    ops: Sequence[int | None]
    sources: Sequence[Sequence[int]]
    is_backward: bool = False

    @classmethod
    def forward(cls, structure: GraphIndex) -> "Flow":
        return cls(structure, structure.nodes.ops, structure.nodes.sources)

    @classmethod
    def backward(cls, structure: GraphIndex) -> "Flow":
        ops = [node.op for node in structure.backward().ops]
        return cls(structure, ops, structure.grad_predecessors, is_backward=True)

    @classmethod
    def of(cls, structure: GraphIndex, *, grad: bool) -> "Flow":
        return cls.backward(structure) if grad else cls.forward(structure)

    @cached_property
    def targets(self) -> Sequence[Sequence[int]]:
        """For each node, the nodes that it feeds."""
        if self.is_backward:
            return [node.feeds for node in self.structure.backward().ops]
        return self.structure.node_targets

    def units(
        self, depth: int | None = None, types: Types | None = None, by: By = "module"
    ) -> list[Unit | None]:
        """Return each node's unit, or None for a node outside every unit."""
        return self.on_nodes(self.structure.op_units(depth, types, by))

    def on_nodes(self, of_ops: Sequence[T | None]) -> list[T | None]:
        return [None if op is None else of_ops[op] for op in self.ops]

    def name(self, unit: Unit) -> str:
        return unit if isinstance(unit, str) else self.structure.calls.calls[unit].name

    def edges(
        self, depth: int | None = None, types: Types | None = None, by: By = "module"
    ) -> set[tuple[str, str]]:
        """Return each pair of units with only nodes outside every unit between them."""
        units = self.units(depth, types, by)
        names = {unit: self.name(unit) for unit in set(units) if unit is not None}
        feeders: dict[Unit, set[Unit]] = {unit: set() for unit in names}
        for node, arriving in nearest_units(self.sources, units):
            if (unit := units[node]) is not None:
                feeders[unit] |= arriving
        edges = {(names[a], names[b]) for b, found in feeders.items() for a in found if a != b}
        if depth is None and types is None and by == "module":
            # A layer feeds itself where one of its calls feeds another.
            for unit, nodes in group(enumerate(units)).items():
                if not isinstance(unit, str) or self.structure.modules[unit].calls < 2:
                    continue
                if self.met_by_another_call(nodes, self.sources, units):
                    edges.add((unit, unit))
        return edges

    def has_more_links(self, units: Sequence[Unit | None], limit: int) -> bool:
        """Say whether `edges` would hold more than `limit` entries, without making them.

        They can grow with the square of the units, so each unit is one bit here.
        """
        bits = {unit: bit for bit, unit in enumerate(dict.fromkeys(units))}
        if len(bits) * len(units) <= limit:
            return False

        def own(node: int, _: int) -> int | None:
            return None if units[node] is None else 1 << bits[units[node]]

        links = 0
        for node, arriving in carry(self.sources, own, 0):
            if units[node] is not None or len(self.sources[node]) > 1:
                links += arriving.bit_count()
                if links > limit:
                    return True
        return False

    def starts_at(self, port: Port) -> bool:
        """Values come in at an input, and gradients at an output."""
        return (port.kind == "output") == self.is_backward

    def nodes_at(self, port: Port) -> list[int]:
        """Return the nodes that take from a port, or that give to it."""
        structure = self.structure
        if port.kind == "input":
            readers = self._readers
            return sorted({node for name in port.values for node in readers.get(name, ())})
        if self.is_backward:
            makers = (structure.producers[n] for n in port.values if n in structure.producers)
            return sorted({node for op in makers for node in self._grad_nodes(op)})
        return sorted({node for n in port.values for node in structure.nodes.makers.get(n, ())})

    @cached_property
    def input_nodes(self) -> dict[str, list[int]]:
        """The nodes that read each model input, by its tensor's name. Gradients have none."""
        ports = () if self.is_backward else self.structure.ports.values()
        return {
            port.tensor: self.nodes_at(replace(port, values=[port.tensor]))
            for port in ports
            if port.kind == "input" and port.tensor
        }

    @cached_property
    def output_nodes(self) -> dict[str, list[int]]:
        """The nodes that make each model output, by its name. Gradients have none."""
        ports = () if self.is_backward else self.structure.ports.values()
        return {p.name: self.nodes_at(p) for p in ports if p.kind == "output" and p.tensor}

    @cached_property
    def op_sources(self) -> list[list[int]]:
        """For each op, the other ops that feed any of its nodes directly."""
        found: list[set[int]] = [set() for _ in self.structure.document.ops]
        for op, sources in zip(self.ops, self.sources, strict=True):
            if op is not None:
                found[op].update(o for s in sources if (o := self.ops[s]) is not None and o != op)
        return [sorted(ops) for ops in found]

    @staticmethod
    def reach(
        starts: Iterable[int], step: Sequence[Sequence[int]], goes_on: Callable[[int], bool]
    ) -> set[int]:
        """Return `starts`, and each node that is one `step` from a reached one that `goes_on`."""
        reached = set(starts)
        pending = list(filter(goes_on, reached))
        while pending:
            for node in step[pending.pop()]:
                if node not in reached:
                    reached.add(node)
                    if goes_on(node):
                        pending.append(node)
        return reached

    def _grad_nodes(self, index: int) -> list[int]:
        """A layer that hands back its input has no autograd node, so look before it."""
        while index not in self._op_nodes:
            op, earlier = self.structure.document.ops[index], self.structure.predecessors[index]
            if op.name == "detach" or op.output_bytes or not earlier:
                return []
            index = earlier[0]
        return self._op_nodes[index]

    @cached_property
    def _op_nodes(self) -> dict[int | None, list[int]]:
        return group(enumerate(self.ops))

    @cached_property
    def _readers(self) -> dict[str, list[int]]:
        """For each tensor, the nodes that read it, or that hand it a gradient."""
        index = self.structure
        names = [n.leaves for n in index.backward().ops] if self.is_backward else index.nodes.reads
        return group((node, name) for node, some in enumerate(names) for name in some)

    def met_by_another_call(
        self, own: Sequence[int], step: Sequence[Sequence[int]], units: Sequence[Unit | None]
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

    def calls_of(self, unit: Unit, nodes: Sequence[int]) -> list[int]:
        """Return the calls that these nodes of a unit ran in, in the order that they began."""
        if isinstance(unit, int):
            return [unit]
        ops = (op for node in nodes if (op := self.ops[node]) is not None)
        calls = {self.structure.call_within(op, unit) for op in ops}
        return sorted(call for call in calls if call is not None)


def group(keyed: Iterable[tuple[int, T]]) -> dict[T, list[int]]:
    """Collect nodes by their keys, in order."""
    groups: dict[T, list[int]] = {}
    for node, key in keyed:
        groups.setdefault(key, []).append(node)
    return groups
