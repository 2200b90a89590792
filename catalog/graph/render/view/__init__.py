"""What the dashboard draws: a graph with some modules open, or two versions as one graph."""

from collections.abc import Iterable
from weakref import WeakKeyDictionary

from catalog.errors import InvalidInput
from catalog.graph.answers import View
from catalog.graph.graph import Graph
from catalog.graph.render.view import scene
from catalog.graph.render.view.comparison import merged
from catalog.graph.render.view.cut import Cut
from catalog.graph.render.view.folding import folded
from catalog.graph.render.view.outline import Outline, Part
from catalog.settings.drawing import DrawingSettings

# A comparison opens its changes for as long as the drawing stays this small.
_READABLE_NODES = 60

# An outline lives as long as its graph. Of comparisons, a graph keeps the last alone.
_OUTLINES: WeakKeyDictionary[Graph, dict[bool, Outline]] = WeakKeyDictionary()
_COMPARISONS: WeakKeyDictionary[Graph, tuple[str, Outline]] = WeakKeyDictionary()


def view(
    graph: Graph,
    open: Iterable[str] = (),
    reveal: str | None = None,
    grad: bool = False,
    limit: int | None = None,
) -> View:
    """`open` holds node ids, and unknown ones are ignored. `reveal` is a module's name."""
    outlines = _OUTLINES.setdefault(graph, {})
    if grad not in outlines:
        outlines[grad] = Outline((scene.backward if grad else scene.forward)(graph.structure))
    outline = outlines[grad]
    notes = []
    if grad and not any(step.grad_names for step in outline.scene.steps):
        notes.append("No output of this run has a gradient.")
    elif grad:
        notes.append("What no gradient passes through is not drawn.")
    selected = _find(outline, reveal, notes) if reveal else None
    settings = DrawingSettings.load()
    cut = Cut(outline, open, selected, _limit(limit, settings))
    return cut.view(settings.view_max_edges, notes)


def compare(
    a: Graph, b: Graph, open: Iterable[str] | None = None, limit: int | None = None
) -> View:
    """With `open` left out, the modules that hold changes are opened."""
    first, outline = _COMPARISONS.get(b, ("", None))
    if outline is None or first != a.id:
        outline = Outline(merged(a.structure, b.structure))
        _COMPARISONS[b] = (a.id, outline)
    settings = DrawingSettings.load()
    limit = _limit(limit, settings)
    if open is None:
        open = _around_changes(outline, min(limit, _READABLE_NODES))
    return Cut(outline, open, None, limit).view(settings.view_max_edges, [])


def _limit(limit: int | None, settings: DrawingSettings) -> int:
    if limit is not None and limit < 1:
        raise InvalidInput(f"The limit must be at least 1, not {limit}.")
    return min(limit or settings.view_max_nodes, settings.view_max_nodes)


def _find(outline: Outline, name: str, notes: list[str]) -> Part | None:
    """Return a module's first part; failing that, its first member's, or its container's."""
    structure = outline.scene.structure
    path = structure.module(name).path
    if path in outline.modules:
        return outline.modules[path][0]
    for other, parts in outline.modules.items():
        if other.startswith(f"{path}."):
            return parts[0]
    reason = "no gradient passes through it" if outline.scene.is_backward else "it ran no op"
    notes.append(f"{path} is not drawn: {reason}.")
    above = (outline.modules[p][0] for p in structure.scope(path)[::-1] if p in outline.modules)
    return next(above, None)


def _around_changes(outline: Outline, limit: int) -> set[str]:
    """Open level after level of what holds a change. Of a run, its first block tells all."""
    opened: set[str] = set()
    # Blocks that are alike changed alike, so one of them is opened.
    seen: set[int] = set()
    while True:
        cut = Cut(outline, opened, None, len(outline.scene.steps) + limit)
        drawn = [part for parts in cut.inside.values() for part in parts]
        room, before = limit - len(drawn), len(opened)
        for shown in drawn:
            members = shown.children if shown.kind == "run" else []
            part = next((member for member in members if member.change), shown)
            if part.change != "inside" or part.id in opened or part.pattern in seen:
                continue
            if (size := len(folded(part.children, (), ()))) <= room:
                opened.add(part.id)
                seen.add(part.pattern)
                room -= size
        if len(opened) == before:
            return opened
