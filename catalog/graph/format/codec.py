"""A document's JSON text and its id."""

import hashlib

import msgspec

from catalog.errors import Damaged, InvalidDocument, InvalidInput
from catalog.graph.document import FORMAT, VERSION, Document
from catalog.graph.format import older
from catalog.graph.format.validation import validate
from catalog.textfiles import decode_text

_ENCODER = msgspec.json.Encoder(order="deterministic")
_ADVICE = "Make one with `catalog trace` or `Graph.to_json()`."


class _Stamp(msgspec.Struct):
    format: object = None
    version: object = None


def encode(document: Document) -> bytes:
    """Return the canonical JSON of the document's own version: equal documents give equal bytes."""
    version = document.version
    return _ENCODER.encode(document if version == VERSION else older.lower(document, version))


def decode(data: str | bytes) -> Document:
    """Read and validate a document that may come from anywhere, in any encoding."""
    try:
        text = data if isinstance(data, str) else decode_text(data, "it")
    except InvalidInput:
        raise InvalidDocument(f"This is not a graph document: it is not text. {_ADVICE}") from None
    return _read(text.removeprefix("\ufeff"))


def decode_stored(data: bytes, expected_id: str) -> Document:
    """Read a document whose bytes must still have the id that they were stored under."""
    if graph_id(data) != expected_id:
        raise Damaged(
            f"The stored document of graph {expected_id} is damaged. Publish the model again, or "
            "restore a backup."
        )
    return _read(data)


def graph_id(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _read(text: str | bytes) -> Document:
    try:
        version = _version_of(msgspec.json.decode(text, type=_Stamp))
        if version == VERSION:
            document = msgspec.json.decode(text, type=Document)
            if document.gaps:
                raise msgspec.ValidationError('it has an unknown field "gaps"')
        else:
            document = older.lift(msgspec.json.decode(text, type=older.RECORDS[version]))
    except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        raise InvalidDocument(f"This is not a graph document: {error}. {_ADVICE}") from None
    validate(document)
    return document


def _version_of(stamp: _Stamp) -> int:
    if stamp.format != FORMAT:
        raise msgspec.ValidationError(f'its "format" is not "{FORMAT}"')
    if not isinstance(stamp.version, int) or not 1 <= stamp.version <= VERSION:
        raise InvalidDocument(
            f"This graph document has format version {stamp.version!r}, and this release reads "
            f"versions up to {VERSION}. Upgrade torch-catalog."
        )
    return stamp.version
