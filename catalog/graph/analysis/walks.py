"""Questions that follow values or gradients: neighbours, all before or after, paths and edges."""

from collections import deque
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import cast, get_args

from catalog.graph.analysis import items
from catalog.graph.analysis.flow import Flow, Relation, Unit, carry, group
from catalog.graph.analysis.index import GraphIndex, Types, check_choice, check_units, type_list
from catalog.graph.analysis.selection import Selection, select
from catalog.graph.answers import (
    By,
    EdgesAnswer,
    ModulesAnswer,
    OutputItem,
    RelatedAnswer,
    TensorItem,
    UnitItem,
)

# The unit of what was asked about, where that is not of the same kind as the other units.
_ASKED = -1


class Walk:
    """The nodes that one question reaches, and the units among them that answer it."""

    def __init__(
        self,
        index: GraphIndex,
        question: Relation,
        layer: str,
        depth: int | None = None,
        types: Types | None = None,
        by: By = "module",
        grad: bool = False,
    ) -> None:
        check_choice("question", question, get_args(Relation))
        check_units(depth, types, by)
        self.flow = flow = Flow.of(index, grad=grad)
        self.asked = asked = select(index, layer, by)
        self.backwards = question in ("feeders", "upstream")
        self.is_direct = question in ("feeders", "consumers")
        self.step = flow.sources if self.backwards else flow.targets

        self.units = flow.units(asked.level(depth) if types is None else None, types, by)
        # What was asked about is a unit like the others, unless it is a call among modules.
        is_a_unit = (asked.kind == "calls") == (by == "call")
        self.own = _own_units(flow, asked)
        for node, unit in self.own.items():
            self.units[node] = unit if is_a_unit else _ASKED
        self.reached = self._walk()

        found = [n for n in self.reached if self.units[n] is not None and n not in self.own]
        if len(asked.calls) > 1:
            found += self._met_by_another_asked_call()
        is_layer = asked.kind == "module" and not asked.is_container
        if is_layer and is_a_unit and self.is_direct and depth is None and types is None:
            found += flow.met_by_another_call(list(self.own), self.step, self.units)
        # Each unit of the answer, in execution order, with its nodes that count.
        self.found = group((n, u) for n in sorted(found) if (u := self.units[n]) is not None)

    def names(self) -> list[str]:
        return [self.flow.name(unit) for unit in self.found]

    def passed(self) -> set[int]:
        """Return the nodes that the walk went on from."""
        return {*self.own, *(node for node in self.reached if self._goes_on(node))}

    def through(self) -> dict[Unit, list[str]]:
        """For each neighbouring unit, name the ops between it and what was asked about."""
        flow, units = self.flow, self.units
        ops = flow.structure.document.ops
        between = {node for node in self.reached if units[node] is None}

        def with_own_name(node: int, arriving: dict[str, int]) -> dict[str, int] | None:
            if node not in between:
                return {}
            op = flow.ops[node]
            return None if op is None else _earliest(arriving, {ops[op].name: node})

        nothing: dict[str, int] = {}
        found: dict[Unit, dict[str, int]] = {}
        for node, names in carry(
            flow.targets if self.backwards else flow.sources,
            with_own_name,
            nothing,
            order=sorted(self.reached, reverse=self.backwards),
            merge=_earliest,
        ):
            if (unit := units[node]) is not None:
                found[unit] = _earliest(found.get(unit, {}), names)
        return {unit: sorted(names, key=names.__getitem__) for unit, names in found.items()}

    def _goes_on(self, node: int) -> bool:
        return not self.is_direct or self.units[node] is None

    def _walk(self) -> set[int]:
        starts = _nodes_at(self.flow, self.asked, starts=not self.backwards)
        starts += [node for own in self.own for node in self.step[own]]
        return self.flow.reach(starts, self.step, self._goes_on)

    def _met_by_another_asked_call(self) -> Iterable[int]:
        own, units = self.own, self.units
        steps = ((node, other) for node in self.passed() for other in self.step[node])
        return (other for node, other in steps if other in own and units[other] != units[node])


def related(
    question: Relation,
    index: GraphIndex,
    layer: str,
    depth: int | None = None,
    types: Types | None = None,
    by: By = "module",
    grad: bool = False,
) -> RelatedAnswer:
    types = type_list(types)
    walk = Walk(index, question, layer, depth, types, by, grad)
    through = walk.through() if walk.is_direct else {}
    return {
        "items": [
            items.related_item(index, unit, walk.flow.calls_of(unit, nodes), through.get(unit, []))
            for unit, nodes in walk.found.items()
        ],
        "inputs": _inputs(walk) if walk.backwards and not grad else [],
        "outputs": [] if walk.backwards or grad else _outputs(walk),
        "steering_inputs": items.steering_items(index),
        "unknown": index.unknowns(),
        "warnings": index.absent_types(types),
        **items.listing(index.document),
    }


def path(index: GraphIndex, a: str, b: str, by: By = "module", grad: bool = False) -> ModulesAnswer:
    """List the units on a route with the fewest nodes, taking the earliest node at each step."""
    flow = Flow.of(index, grad=grad)
    units = flow.units(by=by)
    first, last = select(index, a, by), select(index, b, by)
    starts, ends = _own_units(flow, first), _own_units(flow, last)
    for node in starts.keys() & ends.keys() if first != last else ():
        del (ends if _is_inner(flow, node, first, last) else starts)[node]
    asked = starts | ends
    units = [asked.get(node, unit) for node, unit in enumerate(units)]
    route = _shortest_route(
        flow,
        [*starts, *_nodes_at(flow, first, starts=True)],
        {*ends, *_nodes_at(flow, last, starts=False)},
    )
    found: list[UnitItem] = []
    for unit, nodes in groupby((n for n in route if units[n] is not None), units.__getitem__):
        assert unit is not None
        found.append(items.unit_item(index, unit, flow.calls_of(unit, list(nodes))))
    if route or _is_returned_as_it_came(flow, first, last):
        before, after = (
            [items.port_item(s.path)] if s.kind == "port" else [] for s in (first, last)
        )
        found = [*before, *found, *after]
    body = {"items": found, "unknown": index.unknowns(), **items.listing(index.document)}
    return cast(ModulesAnswer, body)


def edges(
    index: GraphIndex,
    depth: int | None = None,
    types: Types | None = None,
    by: By = "module",
    grad: bool = False,
) -> EdgesAnswer:
    types = type_list(types)
    found = sorted(Flow.of(index, grad=grad).edges(depth, types, by))
    return {
        "items": [{"source": source, "target": target} for source, target in found],
        "unknown": index.unknowns(),
        "warnings": index.absent_types(types),
        **items.listing(index.document),
    }


def _own_units(flow: Flow, asked: Selection) -> dict[int, Unit]:
    """Return the nodes inside what was asked about, each with its module or its call."""
    index = flow.structure
    own: Sequence[Unit | None]
    if asked.kind == "port":
        return {}
    if asked.kind == "module":
        own = [asked.path if asked.path in scope else None for scope in index.scopes]
    else:
        calls = set(asked.calls)
        own = [next((c for c in stack if c in calls), None) for stack in index.calls.stacks]
    ops = enumerate(flow.ops)
    return {node: unit for node, op in ops if op is not None and (unit := own[op]) is not None}


def _nodes_at(flow: Flow, asked: Selection, *, starts: bool) -> list[int]:
    """Return the nodes next to a port, if the flow starts there or ends there as asked."""
    port = flow.structure.ports[asked.path] if asked.kind == "port" else None
    return flow.nodes_at(port) if port and flow.starts_at(port) == starts else []


def _is_inner(flow: Flow, node: int, first: Selection, last: Selection) -> bool:
    """Say whether a node that both ends of a path hold counts as the first one's."""
    if first.kind == last.kind == "module":
        scope = flow.structure.scopes[flow.ops[node] or 0]
        return next(p for p in reversed(scope) if p in (first.path, last.path)) == first.path
    # Of two ends that overlap, the deeper is inside the other, and a call inside its module.
    return (first.depth, first.kind == "calls") >= (last.depth, last.kind == "calls")


def _is_returned_as_it_came(flow: Flow, first: Selection, last: Selection) -> bool:
    if flow.is_backward or not first.kind == last.kind == "port":
        return False
    given, returned = flow.structure.ports[first.path], flow.structure.ports[last.path]
    is_in_order = (given.kind, returned.kind) == ("input", "output")
    return is_in_order and not set(given.values).isdisjoint(returned.values)


def _shortest_route(flow: Flow, starts: list[int], ends: set[int]) -> list[int]:
    came_from: dict[int, int | None] = dict.fromkeys(sorted(starts))
    pending = deque(came_from)
    while pending:
        node = pending.popleft()
        if node in ends:
            route = [node]
            while (previous := came_from[route[-1]]) is not None:
                route.append(previous)
            return route[::-1]
        for target in sorted(flow.targets[node]):
            if target not in came_from:
                came_from[target] = node
                pending.append(target)
    return []


def _inputs(walk: Walk) -> list[TensorItem]:
    passed = walk.passed()
    read = {name for name, nodes in walk.flow.input_nodes.items() if not passed.isdisjoint(nodes)}
    read.update(_values_at(walk, "output"))
    inputs = items.input_items(walk.flow.structure.document)
    return [item for item in inputs if item["name"] in read]


def _outputs(walk: Walk) -> list[OutputItem]:
    index, passed, given = walk.flow.structure, walk.passed(), set(_values_at(walk, "input"))
    return [
        item
        for item in items.output_items(index)
        if not passed.isdisjoint(walk.flow.output_nodes[item["name"]])
        or not given.isdisjoint(index.ports[f"output:{item['name']}"].values)
    ]


def _values_at(walk: Walk, kind: str) -> list[str]:
    """An input may be returned with no op in between."""
    port = walk.flow.structure.ports[walk.asked.path] if walk.asked.kind == "port" else None
    return port.values if port and port.kind == kind else []


def _earliest(a: dict[str, int], b: dict[str, int]) -> dict[str, int]:
    return a | b | {name: min(a[name], b[name]) for name in a.keys() & b.keys()}
