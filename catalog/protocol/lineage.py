"""The HTTP bodies about where a version came from."""

from typing import Literal

from catalog.protocol.registry import Answer, Status


class Relative(Answer):
    model: str
    version: int
    status: Status | Literal["deleted"]
    archived: bool = False


class Lineage(Answer):
    model: str
    version: int
    ancestors: list[Relative]
    """The parent first. A deleted one is the last, as its own parent is no longer known."""
    items: list[Relative]
    """The versions whose parent this is."""
    next: str | None = None
