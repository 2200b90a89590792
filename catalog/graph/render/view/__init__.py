"""What the dashboard draws: a graph with some modules open, or two versions as one graph.

A document becomes a `DiagramGraph` of ops and edges, then a `NodeTree` of all that could be drawn,
of which each request takes a `VisibleSubgraph`.
"""

import sys
from collections.abc import Iterable
from typing import Protocol
from weakref import WeakKeyDictionary

from catalog.graph.analysis.index import GraphIndex
from catalog.graph.answers import Lighting, View
from catalog.graph.render.view.comparison import comparison
from catalog.graph.render.view.diagram import backward, forward
from catalog.graph.render.view.lighting import light
from catalog.graph.render.view.search import around_changes, find_calls, find_change
from catalog.graph.render.view.tree import NodeTree, TreeNode
from catalog.graph.render.view.visible import VisibleSubgraph
from catalog.settings.queries import DrawingSettings

# A comparison opens its changes for as long as the drawing stays this small.
_READABLE_NODES = 60


class _Graph(Protocol):
    """A `Graph`, which is in the layer above."""

    @property
    def id(self) -> str: ...
    @property
    def structure(self) -> GraphIndex: ...


# A tree lives as long as its graph. Of comparisons, a graph keeps the last alone.
_TREES: WeakKeyDictionary[_Graph, dict[bool, NodeTree]] = WeakKeyDictionary()
_COMPARISONS: WeakKeyDictionary[_Graph, tuple[str, NodeTree]] = WeakKeyDictionary()


def view(
    graph: _Graph, open: Iterable[str] = (), reveal: str | None = None, grad: bool = False
) -> View:
    """`open` holds node ids, and unknown ones are ignored. `reveal` names a module or a call."""
    notes: list[str] = []
    visible, _ = _visible(graph, open, reveal, grad, notes)
    return visible.view(DrawingSettings.load().view_max_edges, notes)


def lighting(
    graph: _Graph,
    open: Iterable[str] = (),
    reveal: str | None = None,
    grad: bool = False,
    node: str | None = None,
    direct: bool = True,
) -> Lighting:
    """Say what flows into and out of a view's `node`, or else of the calls that `reveal` names."""
    visible, calls = _visible(graph, open, reveal, grad, [])
    return light(visible, calls, node, direct=direct)


def all_open(index: GraphIndex, grad: bool) -> VisibleSubgraph:
    """Open every node, with no limit."""
    tree = NodeTree((backward if grad else forward)(index))
    opened: set[str] = set()
    while True:
        visible = VisibleSubgraph(tree, opened, None, sys.maxsize)
        closed = {n.id for row in visible.inside.values() for n in row if n.children} - opened
        if not closed:
            return visible
        opened |= closed


def compare(
    a: _Graph,
    b: _Graph,
    open: Iterable[str] | None = None,
    reveal: str | None = None,
    removed: bool = False,
) -> View:
    """With `open` left out, the modules that hold changes are opened.

    `reveal` is the path of a listed change, and `removed` says that it is a removal.
    """
    first, tree = _COMPARISONS.get(b, ("", None))
    if tree is None or first != a.id:
        tree = NodeTree(comparison(a.structure, b.structure))
        _COMPARISONS[b] = (a.id, tree)
    settings = DrawingSettings.load()
    if open is None:
        open = around_changes(tree, min(settings.view_max_nodes, _READABLE_NODES))
    notes: list[str] = []
    selected = None if reveal is None else find_change(tree, reveal, removed=removed, notes=notes)
    visible = VisibleSubgraph(tree, open, selected, settings.view_max_nodes)
    return visible.view(settings.view_max_edges, notes)


def _visible(
    graph: _Graph, open: Iterable[str], reveal: str | None, grad: bool, notes: list[str]
) -> tuple[VisibleSubgraph, list[TreeNode]]:
    trees = _TREES.setdefault(graph, {})
    if grad not in trees:
        trees[grad] = NodeTree((backward if grad else forward)(graph.structure))
    calls = find_calls(trees[grad], reveal, notes) if reveal else []
    limit = DrawingSettings.load().view_max_nodes
    return VisibleSubgraph(trees[grad], open, next(iter(calls), None), limit), calls
