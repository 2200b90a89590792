"""Reading text files that people wrote, on any system and with any editor."""

import ast
import json
import math
from pathlib import Path
from typing import Any

from catalog.errors import InvalidInput, NotFound

_ENCODINGS = [
    "utf_8",
    "cp1252",
    *(f"utf_{bits}{order}" for bits in (16, 32) for order in ("", "_le", "_be")),
]
# The library's own ranking can take valid UTF-8 for Windows-1252, so these go first.
_RANK = {"utf_8": 0, "cp1252": 1}


def read_text(path: Path) -> str:
    """Return a file's text with Unix line ends, whatever its encoding."""
    try:
        return decode_text(path.read_bytes(), str(path))
    except FileNotFoundError:
        raise NotFound(f"There is no file {path}.") from None
    except OSError as error:
        raise InvalidInput(f"{path} cannot be read: {error.strerror}.") from None


def decode_text(data: bytes, name: str) -> str:
    """Decode UTF-8, UTF-16, UTF-32 or Windows-1252. `name` is for the error."""
    from charset_normalizer import from_bytes

    matches = from_bytes(
        data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    texts = [match for match in matches if "\0" not in str(match)]
    if not texts:
        raise InvalidInput(f"{name} is not text. Save it as UTF-8.")
    text = str(min(texts, key=lambda match: _RANK.get(match.encoding, len(_RANK))))
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    # Files that were joined keep a byte order mark each, and DOS tools end a file with Ctrl-Z.
    return text.replace("\n\ufeff", "\n").removeprefix("\ufeff").removesuffix("\x1a")


def typed_value(text: str) -> Any:
    """Read JSON or a Python literal: 10, 1e-5, true, None, (1, 2), "10". All else is text."""
    for read in (json.loads, ast.literal_eval):
        try:
            # The round trip makes tuples lists, and refuses what a request could not carry.
            return json.loads(json.dumps(read(text), allow_nan=False))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return text
