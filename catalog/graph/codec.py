"""A document's JSON text and its id."""

import hashlib

import msgspec

from catalog.errors import InvalidDocument
from catalog.graph.document import FORMAT, VERSION, Document
from catalog.graph.validation import validate

_ENCODER = msgspec.json.Encoder(order="deterministic")


class _Stamp(msgspec.Struct):
    format: object = None
    version: object = None


def encode(document: Document) -> bytes:
    """Return the canonical JSON: equal documents give equal bytes."""
    return _ENCODER.encode(document)


def decode(data: str | bytes) -> Document:
    """Read and validate a document that may come from anywhere."""
    try:
        text = _as_text(data)
        _check_stamp(msgspec.json.decode(text, type=_Stamp))
        document = msgspec.json.decode(text, type=Document)
    except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        raise InvalidDocument(
            f"This is not a graph document: {error}. Make one with `catalog trace` or "
            "`Graph.to_json()`."
        ) from None
    validate(document)
    return document


def graph_id(document: Document) -> str:
    return hashlib.sha256(encode(document)).hexdigest()


def _as_text(data: str | bytes) -> str:
    # PowerShell's `>` writes UTF-16, and Notepad may add a byte-order mark.
    if isinstance(data, bytes):
        data = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8")
    return data.removeprefix("\ufeff")


def _check_stamp(stamp: _Stamp) -> None:
    if stamp.format != FORMAT:
        raise msgspec.ValidationError(f'its "format" is not "{FORMAT}"')
    if stamp.version != VERSION:
        raise InvalidDocument(
            f"This graph document has format version {stamp.version!r}, and this release reads "
            f"version {VERSION}. Upgrade torch-catalog."
        )
