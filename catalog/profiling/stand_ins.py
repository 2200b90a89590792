"""Lends a model other weights for a run, and then puts it back as it was."""

import operator
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from catalog.profiling import _torch
from catalog.tracer._torch import DisableTorchDispatch, buffers_of, parameters_of
from catalog.tracer.restore import Snapshot
from catalog.tracer.restore.modules import ModuleState
from catalog.tracer.weightless.kernels import Kernels, Layout

_CONTAINERS = (list, dict, set, deque)


class StandIns:
    """Finds once where a model holds tensors, so that each run can replace them quickly."""

    def __init__(self, model: nn.Module) -> None:
        self._containers: list[tuple[Any, Any]] = []
        self._slots: list[tuple[Any, Any, Tensor]] = []
        self._seen: set[int] = set()
        # For what other objects hold, such as a cache.
        self._snapshot = Snapshot(map(ModuleState, model.modules()), ())
        self._visit(model)

    @contextmanager
    def lent(self, make: Callable[[Tensor], Tensor]) -> Iterator[dict[int, Tensor]]:
        """Replace each tensor by `make(tensor)`, and yield the replacements by the originals' ids.

        Gradients, running averages and caches then go to the replacements, and are dropped with
        them. Tied weights stay tied.
        """
        made: dict[int, Tensor] = {}
        try:
            for container, key, tensor in self._slots:
                if id(tensor) not in made:
                    made[id(tensor)] = _like(tensor, make(tensor))
                container[key] = made[id(tensor)]
            yield made
        finally:
            for container, key, tensor in self._slots:
                if not isinstance(container, list):
                    container[key] = tensor
            for container, contents in self._containers:
                if container or contents:
                    _refill(container, contents)
            self._snapshot.restore()

    def held(self) -> list[Tensor]:
        """Return what the model holds now, in the places where it held a tensor at first."""
        found = (c.get(key) if isinstance(c, dict) else None for c, key, _ in self._slots)
        return [value for value in found if isinstance(value, Tensor)]

    def _visit(self, value: Any) -> None:
        if id(value) in self._seen:
            return
        self._seen.add(id(value))
        if isinstance(value, nn.Module):
            self._visit(vars(value))
            for table in (parameters_of(value), buffers_of(value)):
                if not isinstance(table, dict):  # A scripted module's.
                    self._visit_items(table, list(table.items()))
            for child in value.children():
                self._visit(child)
        else:
            self._containers.append((value, value.copy()))
            if isinstance(value, dict | list):
                items = value.items() if isinstance(value, dict) else enumerate(value)
                self._visit_items(value, list(items))

    def _visit_items(self, container: Any, items: list[tuple[Any, Any]]) -> None:
        for key, item in items:
            if isinstance(item, (nn.Module, *_CONTAINERS)):
                self._visit(item)
            elif isinstance(item, Tensor) and not nn.parameter.is_lazy(item):
                self._slots.append((container, key, item))


class Blanks:
    """Makes the stand-ins of one run without weights."""

    def __init__(self, kernels: Kernels, *, unshard: bool) -> None:
        self._kernels = kernels
        self._unshard = unshard
        self._storages: dict[torch.UntypedStorage, torch.UntypedStorage] = {}

    def __call__(self, tensor: Tensor) -> Tensor:
        """Return a copy of a small buffer, whose values the model may read, or else a blank."""
        if type(tensor) is Tensor and not (tensor.is_meta or isinstance(tensor, nn.Parameter)):
            is_dense = tensor.layout is torch.strided
            if not is_dense or tensor.untyped_storage().nbytes() <= self._kernels.value_bytes:
                return tensor.detach().clone()
        if self._unshard and hasattr(tensor, "placements"):
            return self._kernels.unknown(Layout(tensor.shape, None, tensor.dtype))
        return self._blank(tensor)

    def forget(self) -> None:
        """Let the stand-ins' memory be freed, as it is when a model replaces a weight."""
        self._storages.clear()

    def _blank(self, tensor: Tensor) -> Tensor:
        """Tensors that share memory get blanks that do."""
        if (wrapper := _torch.rebuilt(tensor, self._blank)) is not None:
            return wrapper
        # A subclass of Parameter, such as bitsandbytes', has methods that a blank would lack.
        if type(tensor) not in (Tensor, nn.Parameter) and hasattr(tensor, "quant_state"):
            raise NotImplementedError(f"a {type(tensor).__name__} needs its values")
        if type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__ or tensor.is_quantized:
            raise NotImplementedError(f"a {type(tensor).__name__} needs its values")
        storage, blank = tensor.untyped_storage(), self._kernels.unknown(Layout.of(tensor))
        if storage not in self._storages and storage.nbytes() == blank.untyped_storage().nbytes():
            self._storages[storage] = blank.untyped_storage()
            return blank
        if storage not in self._storages:
            whole = self._kernels.unknown(Layout(torch.Size([storage.nbytes()]), None, torch.uint8))
            self._storages[storage] = whole.untyped_storage()
        with DisableTorchDispatch():
            offset = tensor.storage_offset()
            return blank.set_(self._storages[storage], offset, tensor.shape, tensor.stride())


def _like(original: Tensor, made: Tensor) -> Tensor:
    if made is original:
        return made
    if isinstance(original, nn.Parameter):
        made = _torch.as_parameter(made, original.requires_grad)
    elif original.requires_grad and original.is_leaf:
        made.requires_grad_()
    for name, value in vars(original).items():
        vars(made).setdefault(name, value)
    return made


def _refill(container: Any, contents: Any) -> None:
    def parts(value: Any) -> Any:
        return value.values() if isinstance(value, dict) else value

    same_size = len(container) == len(contents)
    if not (same_size and all(map(operator.is_, parts(container), parts(contents)))):
        container.clear()
        (container.update if isinstance(container, dict | set) else container.extend)(contents)
