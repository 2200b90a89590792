"""Watches a model's own modules for the length of a trace."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from torch import nn
from torch.nn.modules.lazy import LazyModuleMixin
from torch.nn.modules.module import register_module_module_registration_hook
from torch.nn.utils.parametrize import ParametrizationList

from catalog.tracer import _torch
from catalog.tracer.containers import Args, Kwargs
from catalog.tracer.intercept.calls import run_call
from catalog.tracer.intercept.method_wrappers import MethodWrappers
from catalog.tracer.recorder import current
from catalog.tracer.shared_context import SharedContext
from catalog.tracer.source_lines import forward_codes
from catalog.tracer.state import TraceState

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
        kind: Any = type(module)
        if kind not in classes or "forward" in vars(module):
            on_class = [wrappers.wrap(module, *method) for method in _methods_to_wrap(module)]
            if all(on_class):  # Its other instances need nothing more.
                classes.add(kind)
            state.forward_codes.update({id(c): c for c in forward_codes(kind) if c.co_argcount})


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
        yield "initialize_parameters", _around_initialize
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


def _around_initialize(_: nn.Module, initialize: Method, args: Args, kwargs: Kwargs) -> Any:
    """A lazy module's making of its weights is no part of the graph."""
    if current.recorder is None:
        return initialize(*args, **kwargs)
    with current.recorder.pause():
        return initialize(*args, **kwargs)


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
