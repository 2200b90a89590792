"""Finds and replaces tensors inside tuples, lists, dicts and objects."""

import copy
import dataclasses
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

from torch import Tensor, nn

Args = tuple[Any, ...]
Kwargs = dict[str, Any]

SCALARS = frozenset({int, float, bool, str, type(None)})


def operand_tensors(values: Iterable[Any]) -> list[Tensor]:
    """Return the tensors in a torch function's arguments or results, in order."""
    found = []
    for value in values:
        if type(value) in SCALARS:
            continue
        if isinstance(value, Tensor):
            found.append(value)
        elif isinstance(value, (tuple, list)):
            found += operand_tensors(value)
        elif type(value) is slice:
            found += operand_tensors((value.start, value.stop, value.step))
    return found


def labelled_tensors(value: Any, *, closures: bool = False) -> Iterator[tuple[str, Tensor]]:
    """Yield each tensor in a model's inputs or outputs, with a path to it such as `batch.ids`.

    With `closures`, functions are searched too.
    """
    return ((path, part) for path, part in _walk(value, closures) if isinstance(part, Tensor))


def contained_tensors(value: Any, label: str = "", depth: int = 4) -> list[tuple[str, Tensor]]:
    """Return the tensors in plain containers and dataclasses alone, with their paths.

    This runs at every call, where searching a cache object would take quadratic time.
    """
    if isinstance(value, Tensor):
        return [(label, value)]
    if not depth or not _can_copy(value):
        return []
    return [
        found
        for key, item in _parts(value)
        if type(item) not in SCALARS
        for found in contained_tensors(item, f"{label}.{key}" if label else str(key), depth - 1)
    ]


def objects_in(value: Any) -> list[Any]:
    """Return the objects in `value` that `replace_tensors` leaves alone, since a copy is unsafe."""
    return [
        part
        for _, part in _walk(value, False)
        if not (isinstance(part, (Tensor, *_CODE)) or _can_copy(part))
    ]


def attributes_of(value: Any) -> list[tuple[str, Any]]:
    slots = [(name, getattr(value, name, None)) for name in slots_of(type(value))]  # type: ignore[arg-type]
    return [*getattr(value, "__dict__", {}).items(), *slots]


@lru_cache(maxsize=1024)
def slots_of(kind: type) -> tuple[str, ...]:
    return tuple(
        name
        for base in kind.__mro__
        if "__slots__" in vars(base)
        for name, member in vars(base).items()
        if isinstance(member, MemberDescriptorType)
    )


def inner_tensors(tensor: Tensor) -> list[Tensor]:
    """Return the tensors in which a subclass such as DTensor keeps its values."""
    if type(tensor).__torch_dispatch__ is Tensor.__torch_dispatch__:
        return []
    return [part for _, part in attributes_of(tensor) if isinstance(part, Tensor)]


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


# Code rather than data. A module's tensors are weights, and neither inputs nor outputs.
_FUNCTIONS = (FunctionType, MethodType, partial)
_CODE = (ModuleType, type, nn.Module, *_FUNCTIONS)


def _walk(value: Any, closures: bool) -> Iterator[tuple[str, Any]]:
    # Holds what it has seen, since a mapping may make its items anew and Python reuses ids.
    seen = {}
    pending = [("", "", value)]
    while pending:
        above, key, value = pending.pop()
        label = f"{above}.{key}" if above else key
        if isinstance(value, Tensor):
            yield label, value
        elif type(value) not in SCALARS and id(value) not in seen:
            seen[id(value)] = value
            yield label, value
            parts = (
                _captured(value) if closures and isinstance(value, _FUNCTIONS) else _parts(value)
            )
            # A private store is no part of a name: users write `data.x`, not `data._store.x`.
            is_store = key.startswith("_") and not isinstance(value, tuple | list | deque)
            pending += reversed([(above if is_store else label, str(k), part) for k, part in parts])


def _can_copy(value: Any) -> bool:
    return isinstance(value, (tuple, list, deque, dict)) or _is_dataclass(value)


def _is_dataclass(value: Any) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type | nn.Module)


def _parts(value: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(value, (tuple, list, deque)):
        return enumerate(value)
    if isinstance(value, Mapping):
        return [(key, item) for key, item in value.items()]
    if _is_dataclass(value):
        return [
            (field.name, getattr(value, field.name, None)) for field in dataclasses.fields(value)
        ]
    return () if isinstance(value, _CODE) else attributes_of(value)


def _captured(function: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(function, partial):
        yield from [("func", function.func), *enumerate(function.args), *function.keywords.items()]
    elif isinstance(function, MethodType):
        yield "self", function.__self__
    else:
        yield from [
            *enumerate(function.__defaults__ or ()),
            *(function.__kwdefaults__ or {}).items(),
        ]
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            with suppress(ValueError):  # The variable is not set yet.
                yield name, cell.cell_contents
