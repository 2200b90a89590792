"""What feeds what between layers, containers and calls, as the relationships that hold it.

A stored answer must be the one that `catalog.graph.analysis.walks` gives. So this also says, for
each kind of relationship, whether reading it gives that answer in this graph.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import groupby, pairwise
from typing import NamedTuple

from catalog.graph.analysis.flow import Flow, Unit, carry, group

# Along a residual stream each block feeds every later one, so edges grow with the square of the
# depth. A kind of edge is worked out only while it stays within this much work for each op.
_LINKS_PER_OP = 16
_FREE_LINKS = 10_000
# Above this many calls, upstream and downstream are quicker from the document.
_MOST_WALKED_CALLS = 5000


class End(NamedTuple):
    """One end of an edge: the first node that is on the edge, and the calls that are, as bits."""

    step: int
    call_bits: int

    def calls(self) -> list[int]:
        if self.call_bits.bit_count() == 1:
            return [self.call_bits.bit_length() - 1]
        return [at for at, bit in enumerate(reversed(f"{self.call_bits:b}")) if bit == "1"]


class Route(NamedTuple):
    """All the ways from one unit to a node."""

    source: End
    # The first node of each op name on the way. An autograd node with no op has the name None.
    through: Mapping[str | None, int]


class Edge(NamedTuple):
    route: Route
    target: End

    def through(self) -> list[str]:
        names = self.route.through
        in_order = names if len(names) < 2 else sorted(names, key=names.__getitem__)
        return [name for name in in_order if name is not None]


Edges = dict[tuple[Unit, Unit], Edge]


def find_edges(flow: Flow, units: Sequence[Unit | None]) -> Edges | None:
    """Return each pair of units with only nodes outside every unit between them.

    In `c(a(x) + b(x).tanh())` the nodes are a, b, tanh, add and c, and each hands on its routes:

        a     {a: through nothing}
        b     {b: through nothing}
        tanh  {b: through tanh}
        add   {a: through add; b: through tanh, add}

    What arrives at c gives its two edges. A unit is paired with itself only where its values leave
    it and come back. The result is None if there are too many edges to store.
    """
    index, ops = flow.structure, flow.structure.document.ops
    call_bits: dict[tuple[Unit, tuple[int, ...]], int] = {}

    def end(node: int, unit: Unit) -> End:
        key = unit, index.calls.stacks[flow.ops[node] or 0]
        if key not in call_bits:
            call_bits[key] = sum(1 << call for call in flow.calls_of(unit, [node]))
        return End(node, call_bits[key])

    def gives(node: int, arriving: dict[Unit, Route]) -> dict[Unit, Route]:
        if (unit := units[node]) is not None:
            return {unit: Route(end(node, unit), {})}
        name = None if (op := flow.ops[node]) is None else ops[op].name
        return {
            unit: route if name in route.through else Route(route[0], {**route[1], name: node})
            for unit, route in arriving.items()
        }

    # Most steps stay inside one unit, and most nodes have no other.
    crossing = [
        sources if unit is None else [source for source in sources if units[source] != unit]
        for unit, sources in zip(units, flow.sources, strict=True)
    ]
    order = sorted({n for node, some in enumerate(crossing) if some for n in (node, *some)})
    edges: Edges = {}
    room = _FREE_LINKS + _LINKS_PER_OP * len(ops)
    nothing: dict[Unit, Route] = {}
    for node, arriving in carry(crossing, gives, nothing, order=order, merge=_merge):
        if (target := units[node]) is not None or len(crossing[node]) > 1:
            room -= len(arriving)
            if room < 0:
                return None
        if target is not None and arriving:
            here = end(node, target)
            for source, route in arriving.items():
                known = edges.get((source, target))
                edges[source, target] = (
                    Edge(_join(known.route, route), _join_ends(known.target, here))
                    if known
                    else Edge(route, here)
                )
    return edges


def _merge(a: dict[Unit, Route], b: dict[Unit, Route]) -> dict[Unit, Route]:
    differing = (unit for unit, route in b.items() if a.get(unit, route) is not route)
    return a | b | {unit: _join(a[unit], b[unit]) for unit in differing}


def _join(a: Route, b: Route) -> Route:
    if a.through == b.through:
        return a if a.source == b.source else Route(_join_ends(a.source, b.source), a.through)
    through = {**a.through, **b.through}
    through |= {name: at for name, at in a.through.items() if at < through[name]}
    return Route(_join_ends(a.source, b.source), through)


def _join_ends(a: End, b: End) -> End:
    return a if a is b else End(min(a.step, b.step), a.call_bits | b.call_bits)


def layer_edges(flow: Flow) -> Edges | None:
    """A layer feeds itself only from one call to another."""
    units, ops = flow.units(), flow.structure.document.ops
    if (edges := find_edges(flow, units)) is None:
        return None
    for layer, nodes in group(enumerate(units)).items():
        if layer is None:
            continue
        loop = edges.pop((layer, layer), None)
        if len({ops[flow.ops[node] or 0].call for node in nodes}) == 1:
            continue
        ends = [
            End(min(met), sum(1 << call for call in flow.calls_of(layer, met)))
            for step in (flow.sources, flow.targets)
            if (met := flow.met_by_another_call(nodes, step, units))
        ]
        if ends:
            edges[layer, layer] = Edge(Route(ends[0], loop.route.through if loop else {}), ends[1])
    return edges


def port_neighbours(
    flow: Flow, units: Sequence[Unit | None]
) -> tuple[dict[Unit, list[str]], dict[Unit, list[str]]]:
    """Return the model inputs that feed each unit directly, and the outputs that it feeds."""

    def beside(
        ports: Mapping[str, list[int]], step: Sequence[Sequence[int]]
    ) -> dict[Unit, list[str]]:
        found: dict[Unit, list[str]] = {}
        for name, nodes in ports.items():
            reached = flow.reach(nodes, step, lambda node: units[node] is None)
            for unit in {units[node] for node in reached}:
                if unit is not None:
                    found.setdefault(unit, []).append(name)
        return found

    return beside(flow.input_nodes, flow.targets), beside(flow.output_nodes, flow.sources)


def overlapping_modules(flow: Flow) -> Iterator[str]:
    """Yield the modules that hold ops which the edges at their level count as another module's.

    Those are a layer whose child is called by others, and a container shared between two depths.
    """
    index = flow.structure
    depth = cache(index.depth)
    for scope in set(index.scopes):
        for level, path in enumerate(scope):
            if path != scope[-1] if index.modules[path].is_layer else level != depth(path):
                yield path


def calls_are_plain(flow: Flow, units: Sequence[Unit | None], edges: Edges) -> bool:
    """Say whether each layer's ops are those of its calls, and the calls ran one after another."""
    index = flow.structure
    calls = index.calls.calls
    for op, layer, unit in set(zip(flow.ops, flow.units(), units, strict=True)):
        if layer is None or unit is None or op is None:
            if layer != unit:
                return False
        elif not (
            unit == index.calls.stacks[op][-1] == index.call_within(op, str(layer))
            and calls[int(unit)].module.path == layer
        ):
            return False
    order = [call for call, _ in groupby(unit for unit in units if isinstance(unit, int))]
    return (
        all(a < b for a, b in pairwise(order[::-1] if flow.is_backward else order))
        and not any(a == b for a, b in edges)
        and len({call.name for call in calls}) == len(calls)
    )


def calls_can_be_walked(flow: Flow, units: Sequence[Unit | None], edges: Edges) -> bool:
    """Say whether following edges between calls finds only what following the values does.

    It finds more where a layer with two results computes each from another argument.
    """
    bits = {unit: 1 << at for at, unit in enumerate(dict.fromkeys(units))} | {None: 0}
    if len(bits) > _MOST_WALKED_CALLS:
        return False
    entering: dict[int, int] = {}
    for at, nodes in enumerate(flow.input_nodes.values(), start=len(bits)):
        entering |= {node: entering.get(node, 0) | 1 << at for node in nodes}
    # As bits: the calls and inputs that each node depends on, and each call.
    of_node, of_call = [], dict.fromkeys(bits, 0)
    for node, arriving in carry(
        flow.sources, lambda node, arriving: arriving | bits[units[node]], 0, entering=entering
    ):
        of_node.append(arriving | bits[units[node]])
        of_call[units[node]] |= of_node[-1]
    for nodes in flow.output_nodes.values():
        of_output = 0
        for node in nodes:
            of_output |= of_node[node]
        if any(of_call[unit] & ~of_output for unit, bit in bits.items() if bit & of_output):
            return False
    return not any(of_call[source] & ~of_call[target] for source, target in edges)
