"""Reading text files that people wrote, on any system and with any editor."""

import codecs
from pathlib import Path

from catalog.errors import InvalidInput, NotFound

# UTF-32's mark starts with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_text(path: Path) -> str:
    """Return a file's text with Unix line ends, whatever its encoding."""
    try:
        return decode_text(path.read_bytes(), str(path))
    except FileNotFoundError:
        raise NotFound(f"There is no file {path}.") from None
    except OSError as error:
        raise InvalidInput(f"{path} cannot be read: {error.strerror}.") from None


def decode_text(data: bytes, name: str) -> str:
    """Decode UTF-8, UTF-16 or, failing those, Windows-1252. `name` is for the error."""
    for encoding in _encodings(data):
        try:
            text = data.decode(encoding)
        except UnicodeError:
            continue
        if "\0" not in text:
            # Files that were joined keep a mark each, and DOS tools end a file with Ctrl-Z.
            text = text.replace("\ufeff", "").removesuffix("\x1a")
            return text.replace("\r\n", "\n").replace("\r", "\n")
    raise InvalidInput(f"{name} is not text. Save it as UTF-8.")


def _encodings(data: bytes) -> tuple[str, ...]:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return (encoding,)
    if b"\0" in data[:2]:
        return ("utf-16-be" if data[0] == 0 else "utf-16-le",)
    return ("utf-8", "cp1252")
