"""Watches a model's own modules for the length of a trace, and leaves nothing behind in them.

Hooks would miss `module.forward(x)`, and scripted modules refuse them. A wrapper in a module's
`__dict__` would be copied with it, and the copy would then run the original. So the wrapper is a
descriptor on the class, which gives the plain method to the class itself and to all other objects.
"""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FunctionType, MethodType
from typing import Any

from torch import nn
from torch.nn.modules.lazy import LazyModuleMixin
from torch.nn.modules.module import register_module_module_registration_hook
from torch.nn.utils.parametrize import ParametrizationList

from catalog.tracer import _torch
from catalog.tracer.containers import Args, Kwargs, contained_tensors
from catalog.tracer.intercept.calls import run_call
from catalog.tracer.recorder import TraceState, current
from catalog.tracer.restore.modules import is_fully_sharded
from catalog.tracer.shared_context import SharedContext
from catalog.tracer.source_lines import forward_codes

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


Method = Callable[..., Any]

_ACTIVE: dict[TraceState, MethodWrappers] = {}


@contextmanager
def watching(state: TraceState, root: nn.Module) -> Iterator[None]:
    """Record the calls of `root`, of all below it, and of the modules that join them."""
    wrappers = _ACTIVE[state] = MethodWrappers()
    try:
        _watch(state, root)
        with _registration_hook:
            yield
    finally:
        del _ACTIVE[state]
        wrappers.remove()


def _watch(state: TraceState, root: nn.Module) -> None:
    wrappers = _ACTIVE[state]
    classes = set()
    pending = [root]
    while pending:
        module = pending.pop()
        # A parametrization counts as its owner's ops.
        if module is None or id(module) in state.modules or isinstance(module, ParametrizationList):
            continue
        state.modules[id(module)] = module
        wrappers.watch(module)
        pending += _torch.children_of(module).values()
        if is_fully_sharded(module):
            _watch_sharding(state, module)
        kind: Any = type(module)
        if kind not in classes or "forward" in vars(module):
            on_class = [wrappers.wrap(module, *method) for method in _methods_to_wrap(module)]
            if all(on_class):  # Its other instances need nothing more.
                classes.add(kind)
            state.forward_codes.update({id(c): c for c in forward_codes(kind) if c.co_argcount})


def _watch_sharding(state: TraceState, module: nn.Module) -> None:
    """Leave out `fully_shard`'s own work, so that a sharded model has the graph of a plain one."""
    wrappers = _ACTIVE[state]
    for group in _torch.parameter_groups(module):
        wrappers.watch(group)
        for name in _torch.SHARDING_METHODS:
            wrappers.wrap(group, name, _around_unrecorded)
        wrappers.wrap(group, "wait_for_unshard", _around_gather)
        wrappers.wrap(group, _torch.SHARDING_HOOK, _around_sharding_hook)
        with _torch.DisableTorchFunction():
            for shard, whole in _torch.gathered_parameters(group):
                state.values.register_gathered(shard, whole)


def _around_gather(group: Any, wait: Method, args: Args, kwargs: Kwargs) -> Any:
    result = _around_unrecorded(group, wait, args, kwargs)
    if (recorder := current.recorder) is not None:
        with recorder.pause(), _torch.DisableTorchFunction():
            for shard, whole in _torch.gathered_parameters(group):
                recorder.values.register_gathered(shard, whole)
    return result


def _around_sharding_hook(group: Any, register: Method, args: Args, kwargs: Kwargs) -> Any:
    """The hook hands on views of a module's inputs, which are the same values."""
    result = _around_unrecorded(group, register, args, kwargs)
    if (recorder := current.recorder) is not None:
        with recorder.pause(), _torch.DisableTorchFunction():
            given = dict(contained_tensors(args))
            for label, view in contained_tensors(result):
                if label in given and view is not given[label]:
                    recorder.values.bind(view, recorder.values.current(given[label]))
    return result


def _methods_to_wrap(module: nn.Module) -> Iterator[tuple[str, Method]]:
    kind = type(module)
    has_forward = (
        "forward" in vars(module) or getattr(kind, "forward", None) is not nn.Module.forward
    )
    if has_forward:
        yield "forward", _around_forward
    if kind.__call__ is not nn.Module.__call__:
        yield "__call__", _around_custom_call if has_forward else _around_forward
    if isinstance(module, LazyModuleMixin):
        yield "initialize_parameters", _around_unrecorded
    if isinstance(module, nn.ModuleList | nn.Sequential):
        yield "insert", _around_insert
    if isinstance(module, nn.DataParallel):
        yield "replicate", _around_replicate


def _around_forward(module: nn.Module, forward: Method, args: Args, kwargs: Kwargs) -> Any:
    recorder = current.recorder
    if recorder is None:
        if not _torch.in_backward_pass():
            for state in list(_ACTIVE):
                state.ran_elsewhere |= id(module) in state.modules
    elif not recorder.paused and (watched := recorder.state.modules.get(id(module))) is not None:
        return run_call(recorder, watched, forward, args, kwargs)
    return forward(*args, **kwargs)


def _around_custom_call(module: nn.Module, call: Method, args: Args, kwargs: Kwargs) -> Any:
    """Report a `__call__` that does the module's work itself and never reaches `forward`."""
    recorder = current.recorder
    if recorder is None or recorder.op is not None or module is recorder.state.outermost.module:
        return call(*args, **kwargs)
    caller, ops, calls = recorder.call, len(recorder.ops), len(recorder.calls)
    result = call(*args, **kwargs)
    if not any(made.module is module for made in recorder.calls[calls:]):
        for op in [op for op in recorder.ops[ops:] if op.call is caller][:1]:
            detail = f"a {type(module).__name__} works in its own __call__, and not in forward"
            recorder.report_unseen_call(op.source, detail)
    return result


def _around_unrecorded(_: Any, method: Method, args: Args, kwargs: Kwargs) -> Any:
    """Making a lazy module's weights, or gathering sharded ones, is no part of the graph."""
    if current.recorder is None:
        return method(*args, **kwargs)
    with current.recorder.pause():
        return method(*args, **kwargs)


def _around_insert(container: nn.Module, insert: Method, args: Args, kwargs: Kwargs) -> Any:
    """A container's `insert` fires no registration hook."""
    result = insert(*args, **kwargs)
    for child in container.children():
        _on_registration(container, "", child)
    return result


def _around_replicate(parallel: nn.Module, replicate: Method, args: Args, kwargs: Kwargs) -> Any:
    """Count a call of one of DataParallel's replicas as a call of its original."""
    replicas = replicate(*args, **kwargs)
    if (recorder := current.recorder) is not None and recorder.state in _ACTIVE:
        state = recorder.state
        for replica in replicas:
            originals = parallel.get_submodule("module").modules()
            for original, copy in zip(originals, replica.modules(), strict=False):
                if id(original) in state.modules:
                    state.modules[id(copy)] = original
                    _ACTIVE[state].watch(copy)
    return replicas


def _on_registration(parent: nn.Module, _name: str, module: nn.Module | None) -> None:
    recorder = current.recorder
    if recorder is not None and module is not None:
        state = recorder.state
        if state in _ACTIVE and state.modules.get(id(parent)) is parent:
            _watch(state, module)


_registration_hook = SharedContext(
    lambda: register_module_module_registration_hook(_on_registration)
)
