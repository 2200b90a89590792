"""The edges between the nodes that are drawn."""

from collections.abc import Collection, Mapping

from catalog.graph.answers import Shape, ViewEdge
from catalog.graph.render.view.diagram import DiagramGraph, DiagramOp, Edge, Port

Pair = tuple[str, str]


def edges_between(
    diagram: DiagramGraph, drawn_in: Mapping[str, str], order: list[str]
) -> list[ViewEdge]:
    """`drawn_in` maps each op, input and output to its node. `order` follows the flow."""
    present = _lifted(diagram.edges, drawn_in)
    added: Collection[Pair] = ()
    removed: dict[Pair, Shape | None] = {}
    skips = _skips(present, order)
    if diagram.former_edges is not None:
        former = _lifted(diagram.former_edges, drawn_in)
        added = _lifted(_listed(diagram, diagram.edges), drawn_in).keys() - former.keys()
        listed = _lifted(_listed(diagram, diagram.former_edges), drawn_in)
        removed = {pair: shape for pair, shape in listed.items() if pair not in present}
        skips |= _skips(former, order) & removed.keys()
    return [
        {
            "source": pair[0],
            "target": pair[1],
            "shape": shape,
            "skip": pair in skips,
            "change": "added" if pair in added else "removed" if pair in removed else None,
        }
        for pair, shape in (present | removed).items()
    ]


def _listed(diagram: DiagramGraph, edges: list[Edge]) -> list[Edge]:
    """Return the edges that the diff accounts for. One that a new block interrupts is no change."""
    ends: list[DiagramOp | Port] = [*diagram.ops, *diagram.ports]
    lone = {end.id for end in ends if end.change in ("added", "removed")}
    return [
        edge
        for edge in edges
        if edge.source in lone or edge.target in lone or edge.target in diagram.rewired
    ]


def _lifted(edges: list[Edge], drawn_in: Mapping[str, str]) -> dict[Pair, Shape | None]:
    lifted: dict[Pair, Shape | None] = {}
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
