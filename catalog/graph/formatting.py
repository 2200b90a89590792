"""How names, shapes and amounts are written for people."""

import re
from collections.abc import Sequence

from catalog.graph.document import BlindSpot

# Controls, the marks that reorder text on a screen, and what XML or UTF-8 cannot hold.
_UNSAFE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str, keep: str = "") -> str:
    """Spell out the characters that would break a line, a terminal or an XML file."""
    return _UNSAFE.sub(lambda char: char[0] if char[0] in keep else ascii(char[0])[1:-1], text)


def printable_lines(text: str) -> str:
    return printable(text.replace("\r\n", "\n"), keep="\n\t")


def count_text(number: float | None) -> str:
    """11689512 gives "11.7M"."""
    return _scaled(number, 1000, ("", "K", "M", "G", "T", "P", "E"))


def bytes_text(number: float | None) -> str:
    """3211264 gives "3.06 MiB"."""
    return _scaled(number, 1024, (" B", " KiB", " MiB", " GiB", " TiB", " PiB"))


def duration_text(seconds: float | None) -> str:
    """0.01234 gives "12.3 ms"."""
    return _scaled(seconds and seconds * 1e6, 1000, (" µs", " ms", " s"))


def module_name(path: str) -> str:
    return path or "(root)"


def shape_text(shape: Sequence[int | str | None] | None) -> str:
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


def _scaled(number: float | None, step: int, units: Sequence[str]) -> str:
    if number is None:
        return "?"
    power = 0
    while abs(number) >= 999.5 and power < len(units) - 1:
        number /= step
        power += 1
    return f"{number:.3g}{units[power]}"
