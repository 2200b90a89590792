"""Turns an op's arguments and a module's settings into JSON values that never vary between runs."""

import math
import re
from enum import Enum
from numbers import Integral, Real
from types import BuiltinFunctionType, FunctionType
from typing import Any

import torch
from torch import Tensor

from catalog.graph.format.validation import MAX_INTEGER
from catalog.redaction import HIDDEN, is_secret_name, looks_like_setting

# Part of the document format, since changing one changes fingerprints. Anything longer or deeper
# is data rather than a setting.
MAX_ITEMS = 64
MAX_TEXT = 200
MAX_DEPTH = 4

OMIT = object()
_INT = frozenset({int})
_DEVICE_OR_PATH = re.compile(r"(cpu|cuda|meta|mps|xpu)(:\d+)?$|/\w|[A-Za-z]:\\")


def plain(value: Any, depth: int = 0) -> Any:
    """Return `value` as JSON, or OMIT for a tensor, an object, a device or a path.

    Text that could be a secret becomes HIDDEN.
    """
    kind = type(value)
    if kind is int:
        return value if -MAX_INTEGER <= value <= MAX_INTEGER else str(value)
    if kind is bool or value is None:
        return value
    if kind is float:
        return value if math.isfinite(value) else str(value)
    if isinstance(value, Tensor):
        return OMIT
    if isinstance(value, (tuple, list)):
        return _plain_items(value, depth)
    if kind is slice:
        ends = (value.start, value.stop) + (() if value.step is None else (value.step,))
        return ":".join("" if end is None else _text(plain(end, MAX_DEPTH)) for end in ends)
    if isinstance(value, Enum):
        return value.name
    if isinstance(value, str):
        if len(value) > MAX_TEXT or _DEVICE_OR_PATH.match(value):
            return OMIT
        return value.encode(errors="replace").decode() if looks_like_setting(value) else HIDDEN
    if isinstance(value, torch.dtype | torch.layout | torch.memory_format | complex):
        return str(value).removeprefix("torch.")
    if value is Ellipsis:
        return "..."
    if isinstance(value, Real):
        return plain(int(value) if isinstance(value, Integral) else float(value), depth)
    if isinstance(value, FunctionType | BuiltinFunctionType | type):
        return value.__name__
    if isinstance(value, dict) and all(type(key) in (str, int) for key in value):
        values = [OMIT if is_secret_name(str(key), item) else item for key, item in value.items()]
        items = _plain_items(values, depth)
        if not isinstance(items, list):
            return items
        keys = list(map(str, value))
        return dict(zip(keys, items, strict=True)) if all(map(looks_like_setting, keys)) else HIDDEN
    return OMIT


def _plain_items(values: tuple[Any, ...] | list[Any], depth: int) -> Any:
    if len(values) > MAX_ITEMS or depth >= MAX_DEPTH:
        return OMIT
    if _INT.issuperset(map(type, values)) and sum(map(abs, values)) <= MAX_INTEGER:
        return list(values)  # Sizes, the usual case.
    if len(values) == 2 and type(values[0]) is str and is_secret_name(*values):  # A header.
        values = [values[0], OMIT]
    items = [plain(item, depth + 1) for item in values]
    if items and all(item is OMIT or item is HIDDEN for item in items):
        return HIDDEN if HIDDEN in items else OMIT
    # An index such as `[:, rows]` still says something without its tensors.
    return [_gap(item) for item in items]


def _gap(item: Any) -> Any:
    return "?" if item is OMIT else item


def _text(item: Any) -> str:
    return str(_gap(item))
