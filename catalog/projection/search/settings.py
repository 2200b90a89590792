"""Reads a search for a module's setting, such as `kernel_size=7`."""

import ast
import json
import math
from contextlib import suppress
from typing import Any

from catalog.errors import InvalidInput
from catalog.graph.format.validation import MAX_INTEGER
from catalog.projection.values import SETTING_PREFIX, json_text, setting_property


def parse_setting(text: str) -> dict[str, Any]:
    """Return what a query needs to test `name` or `name=value`.

    `values` are the module's property as it may be stored. One of `terms` starts an entry in the
    summary of each graph that can match.
    """
    name, has_value, written = (part.strip() for part in text.partition("="))
    if not name:
        raise InvalidInput(f"{text[:200]!r} names no setting. Write name or name=value.")
    name = name.removeprefix(SETTING_PREFIX)
    spellings = _spellings(written) if has_value else []
    return {
        "property": SETTING_PREFIX + name,
        "values": [setting_property(v) for v in spellings if v is not None] if has_value else None,
        # A setting that is None has no property, and shows only in the text of all of them.
        "null": f"{json_text(name)}:null" if not has_value or None in spellings else None,
        "terms": [f"{name}={json.dumps(v, sort_keys=True)}" for v in spellings] or [f"{name}="],
    }


def _spellings(written: str) -> list[Any]:
    """Return each value that a person may mean: 3 is also 3.0, and the kernel size (3, 3)."""
    value = _literal(written)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return [value] if value == written else [value, written]
    numbers: list[int | float] = [float(value)]
    if value == int(value) and abs(value) <= MAX_INTEGER:
        numbers.append(int(value))
    return [written, *numbers, *([number] * size for number in numbers for size in (1, 2, 3))]


def _literal(written: str) -> Any:
    """Read JSON or Python, and take anything else, or anything unstorable, as plain text."""
    for read in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return json.loads(
                json.dumps(read(written)),
                parse_int=_integer,
                parse_float=_finite,
                parse_constant=_finite,
            )
    return written


def _integer(text: str) -> int:
    if abs(int(text)) > MAX_INTEGER:
        raise ValueError(text)
    return int(text)


def _finite(text: str) -> float:
    if not math.isfinite(float(text)):
        raise ValueError(text)
    return float(text)
