"""The edges between the nodes that are drawn."""

from collections.abc import Collection, Mapping

from catalog.graph.answers import Shape, ViewEdge
from catalog.graph.render.view.scene import Link, Scene


def edges_between(scene: Scene, shown_in: Mapping[str, str], order: list[str]) -> list[ViewEdge]:
    """`shown_in` maps each op, input and output to its node. `order` follows the flow."""
    present = _lifted(scene.links, shown_in)
    former = present if scene.former_links is None else _lifted(scene.former_links, shown_in)
    skips = _skips(present, order) | (_skips(former, order) - present.keys())
    edges: list[ViewEdge] = []
    for pair, shape in {**former, **present}.items():
        edge: ViewEdge = {
            "source": pair[0],
            "target": pair[1],
            "shape": shape,
            "skip": pair in skips,
            "change": None,
        }
        if pair not in former or pair not in present:
            edge["change"] = "added" if pair in present else "removed"
        edges.append(edge)
    return edges


def _lifted(links: list[Link], shown_in: Mapping[str, str]) -> dict[tuple[str, str], Shape | None]:
    lifted: dict[tuple[str, str], Shape | None] = {}
    for link in links:
        source, target = shown_in.get(link.source), shown_in.get(link.target)
        if source and target and source != target:
            lifted.setdefault((source, target), link.shape)
    return lifted


def _skips(edges: Collection[tuple[str, str]], order: list[str]) -> set[tuple[str, str]]:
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
