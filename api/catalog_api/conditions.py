"""Conditional writes. `ETag`, `If-Match` and `If-None-Match` are optional for every caller."""

import hashlib
import re
from dataclasses import dataclass
from typing import Annotated, TypeVar

from fastapi import Depends, Header, Response
from pydantic import BaseModel

from catalog.errors import PreconditionFailed

Record = TypeVar("Record", bound=BaseModel)

# These differ between callers, or move without any change to the record's own fields.
_IGNORED = {"can_manage", "updated_at", "updated_by"}
# A proxy that compresses makes a tag weak, or adds a suffix to it.
_DIGEST = re.compile(r'"([0-9a-f]{32})[^"]*"')


def _digest(record: BaseModel) -> str:
    return hashlib.sha256(record.model_dump_json(exclude=_IGNORED).encode()).hexdigest()[:32]


def with_etag(response: Response, record: Record) -> Record:
    response.headers["ETag"] = f'"{_digest(record)}"'
    return record


def _matches(header: str, record: BaseModel | None) -> bool:
    return record is not None and (header == "*" or _digest(record) in _DIGEST.findall(header))


@dataclass(frozen=True)
class Preconditions:
    if_match: Annotated[
        str | None, Header(alias="If-Match", description="Write only if this is still its ETag.")
    ] = None
    if_none_match: Annotated[
        str | None, Header(alias="If-None-Match", description="`*` creates, and never replaces.")
    ] = None

    def check(self, current: BaseModel | None) -> None:
        """Call it while the record is locked. `None` is a record that does not exist."""
        if self.if_match is not None and not _matches(self.if_match, current):
            raise PreconditionFailed(
                "This has changed since it was read, so nothing was written. Get it again, and "
                "send its new ETag in If-Match."
            )
        if self.if_none_match is not None and _matches(self.if_none_match, current):
            raise PreconditionFailed(
                "This exists already, so nothing was written. Use another name, or leave out "
                "If-None-Match to replace it."
            )


Conditions = Annotated[Preconditions, Depends()]
