"""How names, shapes and counts are written for people."""

from collections.abc import Sequence

from catalog.graph.document import BlindSpot


def printable(text: str) -> str:
    """Spell out control characters, which would break a line, a terminal or an XML file."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def module_name(path: str) -> str:
    return path or "(root)"


def shape_text(shape: Sequence[int | None] | None) -> str:
    if shape is None:
        return ""
    return "×".join("?" if size is None else str(size) for size in shape) or "scalar"


def symbolic_text(
    symbolic: Sequence[int | str | None] | None, example: Sequence[int | None] | None
) -> str:
    """Where it is not known what a size follows, write the example's size as "16?"."""
    if symbolic is None or example is None:
        return ""
    pairs = zip(symbolic, example, strict=True)
    return shape_text([f"{seen}?" if size is None and seen else size for size, seen in pairs])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(names: Sequence[str], shown: int = 3) -> str:
    """List the first few names, and count the rest."""
    if len(names) > shown:
        return f"{', '.join(names[:shown])} and {len(names) - shown:,} more"
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def blind_spot_text(spot: BlindSpot) -> str:
    detail = f" ({spot.detail})" if spot.detail else ""
    place = f" at {spot.source}" if spot.source else ""
    return f"Blind spot: {spot.kind}{detail} in {module_name(spot.module)}{place}"
