"""Turns an op's arguments and a module's settings into JSON values that never vary between runs."""

import math
import re
from enum import Enum
from numbers import Integral, Real
from types import BuiltinFunctionType, FunctionType
from typing import Any

import torch
from torch import Tensor, nn

from catalog.graph.format.validation import MAX_INTEGER
from catalog.tracer.argument_names import names_of

# Part of the document format, since changing one changes fingerprints. Anything longer or deeper
# is data rather than a setting.
MAX_ITEMS = 64
MAX_TEXT = 200
MAX_DEPTH = 4

_OMIT = object()
_DEVICE_OR_PATH = re.compile(r"(cpu|cuda|meta|mps|xpu)(:\d+)?$|/\w|[A-Za-z]:\\")
_NOT_SETTINGS = frozenset(vars(nn.Module())) | {"forward", "device", "name_or_path", "device_ids"}


def arguments_of(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments that are not tensors or devices, by name or else by position."""
    found = {}
    for name, argument in zip(names_of(func, len(args)), args, strict=True):
        if argument is not None and not isinstance(argument, Tensor):
            value = _plain(argument, 0)
            if value is not _OMIT:
                found[name] = value
    for keyword, argument in kwargs.items():
        if argument is not None and keyword != "device":
            value = _plain(argument, 0)
            if value is not _OMIT:
                found[keyword] = value
    return found


def settings_of(module: nn.Module) -> dict[str, Any]:
    """Return a module's public attributes that are plain values."""
    attributes = vars(module)
    found = {}
    for name in sorted(attributes.keys() - _NOT_SETTINGS):
        if name[:1] not in ("_", ""):
            value = _plain(attributes[name], 0)
            if value is not _OMIT:
                found[name] = value
    if "bias" in module._parameters:
        found["bias"] = module._parameters["bias"] is not None
    return found


def _plain(value: Any, depth: int) -> Any:
    kind = type(value)
    if kind is int:
        return value if -MAX_INTEGER <= value <= MAX_INTEGER else str(value)
    if kind is bool or value is None:
        return value
    if kind is float:
        return value if math.isfinite(value) else str(value)
    if isinstance(value, (tuple, list)):
        return _plain_items(value, depth)
    if kind is slice:
        ends = (value.start, value.stop) + (() if value.step is None else (value.step,))
        return ":".join("" if end is None else _text(_plain(end, MAX_DEPTH)) for end in ends)
    if isinstance(value, Enum):
        return value.name
    if isinstance(value, str):
        is_setting = len(value) <= MAX_TEXT and not _DEVICE_OR_PATH.match(value)
        return value.encode(errors="replace").decode() if is_setting else _OMIT
    if isinstance(value, torch.dtype | torch.layout | torch.memory_format | complex):
        return str(value).removeprefix("torch.")
    if value is Ellipsis:
        return "..."
    if isinstance(value, Real):
        return _plain(int(value) if isinstance(value, Integral) else float(value), depth)
    if isinstance(value, FunctionType | BuiltinFunctionType | type):
        return value.__name__
    if isinstance(value, dict) and all(type(key) in (str, int) for key in value):
        items = _plain_items(list(value.values()), depth)
        return dict(zip(map(str, value), items, strict=True)) if items is not _OMIT else _OMIT
    return _OMIT


def _plain_items(values: tuple[Any, ...] | list[Any], depth: int) -> Any:
    if len(values) > MAX_ITEMS or depth >= MAX_DEPTH:
        return _OMIT
    items = [_plain(item, depth + 1) for item in values]
    if _OMIT not in items:
        return items
    # An index such as `[:, rows]` still says something without its tensors.
    return _OMIT if all(item is _OMIT for item in items) else [_gap(item) for item in items]


def _gap(item: Any) -> Any:
    return "?" if item is _OMIT else item


def _text(item: Any) -> str:
    return str(_gap(item))
