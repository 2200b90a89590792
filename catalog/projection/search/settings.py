"""Search terms for modules' settings, such as `kernel_size=7`.

A graph lists its modules under every term that finds them, so a search is one index lookup.
"""

import ast
import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from catalog.errors import InvalidInput
from catalog.graph.document import Module
from catalog.graph.format.canonical import whole_numbers
from catalog.projection.schema import SETTING_PREFIX

# An index's key is limited, so a longer term is hashed.
_LONGEST_TERM = 200
_NEXT_SETTING = re.compile(r",\s*(?=[A-Za-z_]\w*\s*=)")


def parse_settings(texts: Iterable[str]) -> list[str]:
    """Return the term for each `name` or `name=value`. One text may hold several, with commas."""
    terms: dict[str, None] = {}
    for text in texts:
        is_quoted = _literal(value := text.partition("=")[2].strip()) != value
        for part in [text] if is_quoted else _NEXT_SETTING.split(text):
            name, has_value, written = (piece.strip() for piece in part.partition("="))
            if not name:
                raise InvalidInput(f"{text[:200]!r} names no setting. Write name or name=value.")
            name = name.removeprefix(SETTING_PREFIX)
            terms[_term(name, _literal(written)) if has_value else _term(name)] = None
    return list(terms)


def modules_by_term(modules: Iterable[Module]) -> dict[str, list[str]]:
    """Return the paths of the modules that each term finds."""
    found: dict[str, list[str]] = {}
    # Blocks repeat, so each distinct setting is converted once.
    known: dict[tuple[str, str], set[str]] = {}
    for module in modules:
        for name, value in module.settings.items():
            if (key := (name, repr(value))) not in known:
                known[key] = {_term(name), *(_term(name, each) for each in _spellings(value))}
            for term in known[key]:
                found.setdefault(term, []).append(module.path)
    return found


def _spellings(value: Any) -> Iterator[Any]:
    """Yield each value by which a person may mean this one: 3 also finds (3, 3) and "3"."""
    yield value
    if isinstance(value, str):
        yield _literal(value)
    elif isinstance(value, list) and 1 <= len(value) <= 3 and value.count(value[0]) == len(value):
        yield from [value[0]] if type(value[0]) in (int, float) else []


def _term(name: str, *value: Any) -> str:
    term = json.dumps([name, *whole_numbers(value)], sort_keys=True)
    return term if len(term) <= _LONGEST_TERM else hashlib.sha256(term.encode()).hexdigest()


def _literal(written: str) -> Any:
    """Read JSON or Python, and take anything else as plain text."""
    for read in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return json.loads(json.dumps(read(written), allow_nan=False))
    return written
