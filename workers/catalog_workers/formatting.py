"""Text for people, some of it written by submitted code."""

import re

_COLOURS = re.compile(r"\x1b\[[0-9;?]{0,32}[A-Za-z]")
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def strip_controls(text: str) -> str:
    """Remove terminal control codes. Each redraw of a progress bar becomes a line."""
    return _CONTROLS.sub("", _COLOURS.sub("", text).replace("\r\n", "\n").replace("\r", "\n"))


def format_bytes(count: int) -> str:
    for power, unit in ((40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")):
        if count >= 2**power:
            return f"{count / 2**power:.1f} {unit}".replace(".0 ", " ")
    return f"{count} bytes"
