"""Saves and puts back the contents of Python containers, arrays and objects, one level each."""

import io
import logging
import queue
import random
import socket
import threading
import weakref
from collections import OrderedDict, deque
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from enum import Enum
from functools import lru_cache
from operator import is_
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from catalog.tracer.containers import slots_of

_UNSET = object()
# Code, and state that belongs to the process rather than to a model.
_NOT_STATE = (
    *(type, ModuleType, FunctionType, BuiltinFunctionType, MethodType, Enum, logging.Logger),
    *(Iterator, np.memmap, weakref.WeakSet, weakref.WeakKeyDictionary, weakref.WeakValueDictionary),
)
# An object that holds one of these mirrors a file or another thread, which cannot be put back.
_SHARED = (
    *(type(threading.Lock()), type(threading.RLock()), threading.Condition, threading.Thread),
    *(queue.SimpleQueue, socket.socket, io.IOBase),
)
# Torch's other objects, such as FSDP's state, keep themselves in step with state in C++.
_TORCH_STATE = ("torch.optim.", "torch.amp.", "torch.distributions.")


class Saved(NamedTuple):
    # What it holds, to be saved in turn.
    parts: Collection[Any]
    # Puts it back, and says whether it had changed.
    restore: Callable[[], bool]


def save(value: Any) -> list[Saved]:
    """Save a container's items, and an object's attributes."""
    if not _is_state(type(value)):  # type: ignore[arg-type]
        return []
    saved = [_save_slots(value)] if slots_of(type(value)) else []  # type: ignore[arg-type]
    if type(attributes := getattr(value, "__dict__", None)) is dict:
        saved.append(_save_dict(attributes))
    if any(isinstance(part, _SHARED) for each in saved for part in each.parts):
        return []
    return saved + [saver(value) for kinds, saver in _SAVERS if isinstance(value, kinds)]


def same_items(now: Collection[Any], before: Collection[Any]) -> bool:
    return len(now) == len(before) and all(map(is_, now, before))


@lru_cache(maxsize=1024)
def _is_state(kind: type) -> bool:
    home = f"{kind.__module__}."
    is_torchs_own = home.startswith("torch.") and not home.startswith(_TORCH_STATE)
    return not (is_torchs_own or issubclass(kind, _NOT_STATE))


def _save_dict(table: dict[Any, Any]) -> Saved:
    base: Any = OrderedDict if isinstance(table, OrderedDict) else dict  # A subclass may be frozen.
    keys, values = list(base.keys(table)), list(base.values(table))

    def restore() -> bool:
        if same_items(base.keys(table), keys) and same_items(base.values(table), values):
            return False
        base.clear(table)
        for key, value in zip(keys, values, strict=True):
            base.__setitem__(table, key, value)
        return True

    return Saved(values, restore)


def _save_items(container: Any) -> Saved:
    base: Any = next(kind for kind in (list, deque, set) if isinstance(container, kind))
    items = list(container)

    def restore() -> bool:
        if same_items(container, items):
            return False
        base.clear(container)
        (base.update if base is set else base.extend)(container, items)
        return True

    return Saved(items, restore)


def _save_slots(value: Any) -> Saved:
    held = {name: getattr(value, name, _UNSET) for name in slots_of(type(value))}  # type: ignore[arg-type]

    def restore() -> bool:
        changed = [name for name in held if getattr(value, name, _UNSET) is not held[name]]
        for name in changed:
            with suppress(AttributeError):
                if held[name] is _UNSET:
                    object.__delattr__(value, name)
                else:
                    object.__setattr__(value, name, held[name])
        return bool(changed)

    return Saved(held.values(), restore)


def _save_array(array: np.ndarray[Any, Any]) -> Saved:
    from catalog.settings.sources import SourceSettings  # Slow to load, and seldom needed.

    if not array.flags.writeable or array.nbytes > SourceSettings.load().restore_array_bytes:
        return Saved((), lambda: False)
    copy = array.copy()

    def restore() -> bool:
        if array.shape != copy.shape or array.tobytes() == copy.tobytes():
            return False
        array[...] = copy
        return True

    return Saved(list(copy.flat) if array.dtype == object else (), restore)


def _save_state(read: Callable[[], Any], write: Callable[[Any], None]) -> Saved:
    state = read()

    def restore() -> bool:
        write(state)
        return False  # No attribute describes a generator's position.

    return Saved((), restore)


def _save_numpy_generator(generator: np.random.Generator) -> Saved:
    bits = generator.bit_generator
    return _save_state(lambda: bits.state, lambda state: setattr(bits, "state", state))


def _save_python_generator(generator: random.Random) -> Saved:
    base = random.Random
    return _save_state(lambda: base.getstate(generator), lambda s: base.setstate(generator, s))


_SAVERS: list[tuple[Any, Callable[[Any], Saved]]] = [
    (dict, _save_dict),
    ((list, deque, set), _save_items),
    ((tuple, frozenset), lambda items: Saved(items, lambda: False)),
    (np.ndarray, _save_array),
    (random.Random, _save_python_generator),
    (np.random.RandomState, lambda old: _save_state(old.get_state, old.set_state)),
    (np.random.Generator, _save_numpy_generator),
]
