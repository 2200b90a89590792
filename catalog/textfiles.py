"""Text as people save it, on any system and with any editor, and values as they type them."""

import ast
import json
from pathlib import Path
from typing import Any

from catalog.errors import InvalidInput, NotFound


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
    from bs4 import UnicodeDammit

    # The first is UTF-8, or the UTF-16 or UTF-32 that zero bytes show. The last cannot fail, so
    # the library never goes on to guess.
    encodings = [json.detect_encoding(data), "windows-1252", "latin-1"]
    text = UnicodeDammit(data, user_encodings=encodings).unicode_markup or ""
    if "\0" in text:
        raise InvalidInput(f"{name} is not text. Save it as UTF-8.")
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
