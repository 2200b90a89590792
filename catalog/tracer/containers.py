"""Finds and replaces tensors inside tuples, lists, dicts and objects."""

import copy
import dataclasses
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import MemberDescriptorType, ModuleType
from typing import Any

from torch import Tensor, nn

Args = tuple[Any, ...]
Kwargs = dict[str, Any]

_SCALARS = frozenset({int, float, bool, str, type(None)})


def operand_tensors(values: Iterable[Any]) -> list[Tensor]:
    """Return the tensors in a torch function's arguments or results, in order."""
    found = []
    for value in values:
        if type(value) in _SCALARS:
            continue
        if isinstance(value, Tensor):
            found.append(value)
        elif isinstance(value, (tuple, list)):
            found += operand_tensors(value)
        elif type(value) is slice:
            found += operand_tensors((value.start, value.stop, value.step))
    return found


def labelled_tensors(value: Any, label: str = "") -> Iterator[tuple[str, Tensor]]:
    """Yield each tensor in a model's inputs or outputs, with a path to it such as `batch.ids`."""
    return ((path, part) for path, part in _walk(value, label) if isinstance(part, Tensor))


def objects_in(value: Any) -> list[Any]:
    """Return the objects in `value` that `replace_tensors` leaves alone, since a copy is unsafe."""
    return [
        part
        for _, part in _walk(value, "")
        if not (isinstance(part, Tensor | ModuleType) or callable(part) or _can_copy(part))
    ]


def attributes_of(value: Any) -> list[tuple[str, Any]]:
    slots = [
        name
        for kind in type(value).__mro__
        if "__slots__" in vars(kind)
        for name, member in vars(kind).items()
        if isinstance(member, MemberDescriptorType)
    ]
    held = [(name, getattr(value, name, None)) for name in slots]
    return [*getattr(value, "__dict__", {}).items(), *held]


def replace_tensors(
    value: Any, replace: Callable[[Tensor], Tensor], skip: frozenset[int] = frozenset()
) -> Any:
    """Return `value` with its tensors replaced, copying only the containers that change.

    Containers whose ids are in `skip`, and objects other than dataclasses, are left alone.
    """
    if isinstance(value, Tensor):
        return replace(value)
    if id(value) in skip or not _can_copy(value):
        return value
    skip |= {id(value)}
    changes = {
        key: new
        for key, item in _parts(value)
        if (new := replace_tensors(item, replace, skip)) is not item
    }
    if not changes:
        return value
    if isinstance(value, tuple):
        items = [changes.get(position, item) for position, item in enumerate(value)]
        return value._make(items) if hasattr(value, "_make") else type(value)(items)
    changed = copy.copy(value)
    for key, new in changes.items():
        if isinstance(changed, list | deque | dict):
            changed[key] = new
        else:
            object.__setattr__(changed, key, new)
    return changed


def _walk(value: Any, label: str) -> Iterator[tuple[str, Any]]:
    seen = set()
    pending = [(label, value)]
    while pending:
        label, value = pending.pop()
        if isinstance(value, Tensor):
            yield label, value
        elif type(value) not in _SCALARS and id(value) not in seen:
            seen.add(id(value))
            yield label, value
            pending += reversed(
                [(f"{label}.{key}" if label else str(key), item) for key, item in _parts(value)]
            )


def _can_copy(value: Any) -> bool:
    return isinstance(value, tuple | list | deque | dict) or _is_record(value)


def _is_record(value: Any) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type | nn.Module)


def _parts(value: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(value, tuple | list | deque):
        return enumerate(value)
    if isinstance(value, Mapping):
        return [(key, item) for key, item in value.items()]
    if _is_record(value):
        return [
            (field.name, getattr(value, field.name, None)) for field in dataclasses.fields(value)
        ]
    if isinstance(value, ModuleType) or callable(value):
        return ()
    return attributes_of(value)
