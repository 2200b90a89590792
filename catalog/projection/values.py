"""JSON values as Neo4j properties, which hold only scalars and lists of one kind of scalar."""

from typing import Any

import msgspec

SETTING_PREFIX = "cfg_"
# Stands for a dimension with no one size: a stored list cannot hold null.
RAGGED = -1


def json_text(value: Any) -> str:
    return msgspec.json.encode(value, order="deterministic").decode()


def setting_property(value: Any) -> Any:
    """Return scalars and uniform lists as they are, and anything else as JSON text."""
    if isinstance(value, list | tuple):
        kinds = {type(item) for item in value}
        uniform = len(kinds) <= 1 and kinds <= {bool, int, float, str}
        return list(value) if uniform else json_text(value)
    return json_text(value) if isinstance(value, dict) else value


def stored_shape(shape: list[int | None]) -> list[int]:
    return [RAGGED if size is None else size for size in shape]


def read_shape(shape: list[int]) -> list[int | None]:
    return [None if size == RAGGED else size for size in shape]
