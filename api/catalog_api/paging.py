"""Lists are `{"items", "next"}`, paged by `limit` and an opaque `cursor`."""

import base64
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar

import msgspec

from catalog.errors import InvalidInput
from catalog.protocol.registry import Answer

T = TypeVar("T")

# Cursors come from clients, and their numbers go to Neo4j, whose integers have 64 bits.
Count = Annotated[int, msgspec.Meta(ge=0, le=2**62)]
Integer = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]


class Paged(Answer, Generic[T]):
    items: list[T]
    next: str | None = None
    """The `cursor` of the next page, or null on the last."""


@dataclass(frozen=True)
class Paging:
    """The page that was asked for.

    Fetch `limit + 1` rows, and `cut` them. A list that can change between pages starts `after` a
    row's position, such as its name. One that cannot, or is short, starts at `offset`.
    """

    limit: int
    cursor: str | None

    def after(self, kind: Any) -> Any:
        """Return the position in the cursor, which must be of type `kind`, or None at the start."""
        if not self.cursor:
            return None
        try:
            return msgspec.json.decode(base64.urlsafe_b64decode(self.cursor + "=="), type=kind)
        except (ValueError, msgspec.MsgspecError, RecursionError):
            raise InvalidInput(
                "This cursor is not from this list. Pass `next` as it came, with the same sort."
            ) from None

    @property
    def offset(self) -> int:
        return int(self.after(Count) or 0)

    def cut(self, rows: Sequence[T], position: Callable[[T], Any] | None = None) -> Paged[T]:
        """Return the page, given up to `limit + 1` rows. With no `position`, it goes by offset."""
        items = list(rows[: self.limit])
        if len(rows) <= self.limit:
            return Paged(items=items)
        last = position(items[-1]) if position else self.offset + self.limit
        return Paged(items=items, next=encode_cursor(last))


def encode_cursor(position: Any) -> str:
    return base64.urlsafe_b64encode(msgspec.json.encode(position)).decode().rstrip("=")
