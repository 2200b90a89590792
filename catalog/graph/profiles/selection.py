"""Which of a model's profiles a device's name means."""

from collections.abc import Sequence

from catalog.errors import NotFound


def choose_device(kinds: Sequence[tuple[str, str]], wanted: str | None, model: str) -> int:
    """Return a position in `kinds`, each a device's name and type, the preferred first.

    `wanted` is a name, a type such as "cuda", or a part of a name such as "h100".
    """
    if not wanted:
        return 0
    text = wanted.strip().lower()
    text = "cuda" if text.partition(":")[0] in ("cuda", "gpu") else text
    for matches in (
        [name.lower() == text for name, _ in kinds],
        [kind == text or text in name.lower() for name, kind in kinds],
    ):
        if any(matches):
            return matches.index(True)
    raise NotFound(
        f"{model} has no profile for {wanted[:100]!r}. It has: {', '.join(n for n, _ in kinds)}."
    )
