"""Wraps the methods of a model's own modules for the length of a trace.

Hooks would miss `module.forward(x)`, and scripted modules refuse them. A wrapper lives in one
instance's `__dict__`, acts only on threads that are being traced, and is shared by concurrent
traces.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.nn.modules.lazy import LazyModuleMixin
from torch.nn.utils import parametrize

from catalog.tracer.calls import run_call
from catalog.tracer.lane import HERE

_LOCK = threading.Lock()
_ABSENT = object()


class _Wrapper:
    """Stands in for one method of one module."""

    __slots__ = ("__wrapped__", "module", "previous", "watchers")
    method: str

    def __init__(self, module: nn.Module, wrapped: Callable[..., Any]) -> None:
        self.module = module
        self.__wrapped__ = wrapped
        self.previous: object = _ABSENT
        self.watchers: list[Wrappers] = []

    def __getattr__(self, name: str) -> Any:
        if name == "__deepcopy__":
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)

    def __reduce__(self) -> tuple[Any, ...]:
        # A module that is copied or pickled in mid-trace takes the plain method with it.
        return next, (iter([self.__wrapped__]),)


class _Forward(_Wrapper):
    __slots__ = ()
    method = "forward"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        lane = HERE.lane
        if lane is None:
            if torch._C._current_graph_task_id() == -1:
                for watcher in self.watchers:
                    watcher.ran_elsewhere = True
        elif not lane.paused and lane.session.wrappers in self.watchers:
            return run_call(lane, self.module, self.__wrapped__, args, kwargs)
        return self.__wrapped__(*args, **kwargs)


class _Initialize(_Wrapper):
    """A lazy module's making of its weights is no part of the graph."""

    __slots__ = ()
    method = "initialize_parameters"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if HERE.lane is None:
            return self.__wrapped__(*args, **kwargs)
        with HERE.lane.pause():
            return self.__wrapped__(*args, **kwargs)


class _Insert(_Wrapper):
    """A container's `insert` fires no registration hook."""

    __slots__ = ()
    method = "insert"

    def __call__(self, index: int, module: nn.Module) -> Any:
        note_registration(self.module, "", module)
        return self.__wrapped__(index, module)


class _Replicate(_Wrapper):
    """DataParallel copies a module's `__dict__`, and the copy must run its own forward."""

    __slots__ = ()
    method = "_replicate_for_data_parallel"

    def __call__(self) -> nn.Module:
        replica: nn.Module = self.__wrapped__()
        original = vars(replica).get("forward")
        if isinstance(original, _Forward) and original.previous is _ABSENT:
            forward = _Forward(self.module, type(replica).forward.__get__(replica))
            forward.watchers = original.watchers
            vars(replica)["forward"] = forward
        return replica


class Wrappers:
    """The wrappers that one trace needs."""

    def __init__(self) -> None:
        self.modules: dict[int, nn.Module] = {}
        # Whether a thread that the trace does not follow called one of these modules.
        self.ran_elsewhere = False
        self._installed: list[_Wrapper] = []

    def watch(self, root: nn.Module, replicated: bool = False) -> None:
        """Wrap `root` and all below it, apart from parametrizations, which count as ops."""
        with _LOCK:
            pending = [(root, replicated)]
            while pending:
                module, replicated = pending.pop()
                if id(module) in self.modules:
                    continue
                self.modules[id(module)] = module
                self._wrap(module, replicated)
                if module._modules:
                    replicated = replicated or isinstance(module, nn.DataParallel)
                    pending += [
                        (child, replicated)
                        for child in module._modules.values()
                        if child is not None
                        and not isinstance(child, parametrize.ParametrizationList)
                    ]

    def remove(self) -> None:
        with _LOCK:
            for wrapper in self._installed:
                wrapper.watchers.remove(self)
                attributes = vars(wrapper.module)
                if not wrapper.watchers and attributes.get(wrapper.method) is wrapper:
                    if wrapper.previous is _ABSENT:
                        del attributes[wrapper.method]
                    else:
                        attributes[wrapper.method] = wrapper.previous

    def _wrap(self, module: nn.Module, replicated: bool) -> None:
        self._install(_Forward, module)
        if isinstance(module, LazyModuleMixin):
            self._install(_Initialize, module)
        if isinstance(module, (nn.ModuleList, nn.Sequential)):
            self._install(_Insert, module)
        if replicated:
            self._install(_Replicate, module)

    def _install(self, kind: type[_Wrapper], module: nn.Module) -> None:
        wrapper = getattr(module, kind.method, None)
        if wrapper is None:
            return
        if type(wrapper) is not kind or wrapper.module is not module:
            wrapper = kind(module, wrapper)
            attributes = vars(module)
            wrapper.previous = attributes.get(kind.method, _ABSENT)
            attributes[kind.method] = wrapper
        wrapper.watchers.append(self)
        self._installed.append(wrapper)


def note_registration(parent: nn.Module, _name: str, module: nn.Module | None) -> None:
    """Watch a module that joins the model during its run."""
    lane = HERE.lane
    if lane is None or module is None or isinstance(module, parametrize.ParametrizationList):
        return
    if id(parent) in lane.session.wrappers.modules and not lane.session.is_closed:
        lane.session.wrappers.watch(module)
