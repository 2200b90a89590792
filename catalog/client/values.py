"""Values as people type them, for a constructor's arguments and a query's parameters."""

import ast
import json
from typing import Any


def typed_value(text: str) -> Any:
    """Read JSON or a Python literal: 10, 1e-5, true, None, (1, 2), "10". All else is text."""
    for read in (json.loads, ast.literal_eval):
        try:
            # The round trip makes tuples lists, and refuses what a request could not carry.
            return json.loads(json.dumps(read(text), allow_nan=False))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return text
