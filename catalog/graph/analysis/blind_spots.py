"""Where a graph's blind spots lie, for the drawings that mark them."""

from collections import Counter

from catalog.graph.analysis.index import GraphIndex
from catalog.graph.document import BlindSpot


def blind_spot_counts(structure: GraphIndex) -> Counter[str]:
    """Count the blind spots in each module, its descendants included."""
    spots = structure.document.blind_spots
    return Counter(path for spot in spots for path in structure.scope(spot.module))


def blind_ops(structure: GraphIndex) -> dict[int, BlindSpot]:
    """Return the ops to mark. A spot records its line, and a line may run several ops."""
    document = structure.document
    on_line: dict[tuple[str, str | None], list[int]] = {
        (spot.module, spot.source): [] for spot in document.blind_spots
    }
    for index, op in enumerate(document.ops if on_line else ()):
        on_line.get((op.module, op.source), []).append(index)
    marked = {}
    for spot in document.blind_spots:
        indexes = on_line[spot.module, spot.source]
        named = [index for index in indexes if document.ops[index].name == spot.detail]
        marked.update(dict.fromkeys(named or indexes[-1:], spot))
    return marked
