"""Wraps a method of chosen objects for a while, and leaves nothing behind in them or their copies.

Hooks would miss `module.forward(x)`, and scripted modules refuse them. A wrapper in an object's
`__dict__` would be copied with it, and the copy would then run the original. So the wrapper is a
descriptor on the class, which gives the plain method to the class itself and to all other objects.
"""

import threading
from collections import Counter
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

# Takes the object, its plain bound method, and the arguments.
Around = Callable[[Any, Callable[..., Any], tuple[Any, ...], dict[str, Any]], Any]

_LOCK = threading.Lock()
_ABSENT = object()
# How many traces watch each object, by id.
_WATCHED: Counter[int] = Counter()


class _Wrapper:
    def __init__(self, owner: Any, name: str, wrapped: Any, around: Around) -> None:
        self.__wrapped__ = wrapped
        self._owner = owner
        self._name = name
        self._around = around
        self._previous = vars(owner).get(name, _ABSENT)
        self.users = 0

    def __getattr__(self, name: str) -> Any:
        if name == "__deepcopy__":
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)

    def __reduce__(self) -> tuple[Any, ...]:
        # What is copied or pickled in mid-trace takes the plain method with it.
        return next, (iter([self.__wrapped__]),)

    def uninstall(self) -> None:
        if vars(self._owner).get(self._name) is self:
            _set(self._owner, self._name, self._previous)


class _ClassWrapper(_Wrapper):
    def __get__(self, instance: Any, kind: type | None = None) -> Any:
        kind = kind or type(instance)
        # `super().forward` comes here too, and is a part of the call that is already running.
        if id(instance) in _WATCHED and (
            kind is self._owner or _defining_class(kind, self._name) is self._owner
        ):
            return MethodType(self, instance)
        return self.__wrapped__.__get__(instance, kind)

    def __call__(self, instance: Any, /, *args: Any, **kwargs: Any) -> Any:
        return self._around(instance, MethodType(self.__wrapped__, instance), args, kwargs)


class _InstanceWrapper(_Wrapper):
    """For a method that the object has of its own, which its copies share in any case."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._around(self._owner, self.__wrapped__, args, kwargs)


class MethodWrappers:
    """The wrappers that one trace needs. Concurrent traces share them."""

    def __init__(self) -> None:
        self._watched: list[Any] = []
        self._wrappers: list[_Wrapper] = []
        self._classes: set[tuple[type, str]] = set()

    def watch(self, instance: Any) -> None:
        """Let the wrappers of its class apply to `instance`."""
        with _LOCK:
            self._watched.append(instance)
            _WATCHED[id(instance)] += 1

    def wrap(self, instance: Any, name: str, around: Around) -> bool:
        """Wrap a method, and say whether that covers the other instances of the class."""
        kind = type(instance)
        is_own = name in vars(instance)
        if not is_own and (kind, name) in self._classes:
            return True
        with _LOCK:
            owner = _defining_class(kind, name)
            method = vars(owner)[name] if owner else None
            if not is_own and isinstance(method, FunctionType | _ClassWrapper):
                self._classes.add((kind, name))
                self._install(_ClassWrapper, owner, name, method, around)
                return True
            if (method := getattr(instance, name, None)) is not None:
                self._install(_InstanceWrapper, instance, name, method, around)
            return False

    def remove(self) -> None:
        with _LOCK:
            for instance in self._watched:
                _WATCHED[id(instance)] -= 1
                if not _WATCHED[id(instance)]:
                    del _WATCHED[id(instance)]
            for wrapper in self._wrappers:
                wrapper.users -= 1
                if not wrapper.users:
                    wrapper.uninstall()

    def _install(
        self, kind: type[_Wrapper], owner: Any, name: str, method: Any, around: Around
    ) -> None:
        wrapper = method
        if type(wrapper) is not kind or wrapper._owner is not owner:
            wrapper = kind(owner, name, method, around)
            _set(owner, name, wrapper)
        wrapper.users += 1
        self._wrappers.append(wrapper)


def _defining_class(kind: type, name: str) -> type | None:
    return next((base for base in kind.__mro__ if name in vars(base)), None)


def _set(owner: Any, name: str, value: Any) -> None:
    """Set or delete an attribute, past any `__setattr__`."""
    if isinstance(owner, type):
        type.__setattr__(owner, name, value)
    elif value is _ABSENT:
        del vars(owner)[name]
    else:
        vars(owner)[name] = value
