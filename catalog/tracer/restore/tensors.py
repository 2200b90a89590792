"""Puts tensors back. Data is copied only just before it is written."""

from collections.abc import Callable, Iterable
from functools import partial

import torch
from torch import Tensor

from catalog.tracer import _torch
from catalog.tracer.dataflow.storage import geometry_of, storage_of


class TensorSnapshot:
    def __init__(self) -> None:
        self._autograd: dict[int, tuple[Tensor, bool, Tensor | None]] = {}
        self._undo: list[Callable[[], None]] = []
        self._saved: set[tuple[int, object]] = set()
        # The tensors whose storage, shape and version have been noted.
        self._noted: set[int] = set()
        self._generators: dict[int, tuple[torch.Generator, Tensor]] = {}
        # The storages that were written and the tensors that were given another, by id.
        self._changed: dict[int, object] = {}

    def save_autograd(self, tensors: Iterable[Tensor]) -> None:
        """Note `requires_grad` and `.grad`, which change without an op."""
        saved = self._autograd
        for tensor in tensors:
            if tensor.is_leaf and id(tensor) not in saved:
                saved[id(tensor)] = (tensor, tensor.requires_grad, tensor.grad)

    def before_write(self, tensor: Tensor, is_external: bool) -> None:
        """`is_external` says that the object, and not only its storage, is older than the trace."""
        if tensor.is_meta:
            return
        if is_external:
            self._note_layout(tensor)  # A kernel may resize what it writes.
        storage = storage_of(tensor)
        self._changed[id(storage)] = storage
        key = (id(storage), geometry_of(tensor))
        if key not in self._saved and not _is_freed(tensor):
            self._saved.add(key)
            target = tensor.detach() if tensor.layout is torch.strided else tensor
            self._undo.append(partial(_restore_data, target, tensor.detach().clone()))

    def before_rebind(self, tensor: Tensor) -> None:
        self._changed[id(tensor)] = tensor
        self._note_layout(tensor)

    def before_draw(self, generator: torch.Generator) -> None:
        key = _torch.generator_id(generator)
        if key not in self._generators:
            self._generators[key] = (generator, generator.get_state())

    def any_changed(self, tensors: Iterable[Tensor]) -> bool:
        changed = self._changed
        return bool(changed) and any(
            id(tensor) in changed or id(storage_of(tensor)) in changed
            for tensor in tensors
            if not torch.nn.parameter.is_lazy(tensor)
        )

    def restore(self) -> None:
        for undo in reversed(self._undo):
            undo()
        for generator, state in self._generators.values():
            generator.set_state(state)
        for tensor, requires_grad, grad in self._autograd.values():
            if not tensor.is_leaf and _torch.base_of(tensor) is None:
                tensor.detach_()  # An in-place op tied it to the trace's autograd graph.
            if tensor.is_leaf:
                if tensor.requires_grad != requires_grad:
                    tensor.requires_grad = requires_grad
                if tensor.grad is not grad:
                    tensor.grad = grad

    def _note_layout(self, tensor: Tensor) -> None:
        if id(tensor) not in self._noted:
            self._noted.add(id(tensor))
            if not tensor.is_inference():  # So that a backward pass that is pending still runs.
                self._undo.append(_torch.save_version(tensor))
            if tensor.layout is torch.strided:
                self._undo.append(partial(_restore_layout, tensor, tensor.detach()))


def _restore_layout(tensor: Tensor, old: Tensor) -> None:
    if storage_of(tensor) is not storage_of(old) or geometry_of(tensor) != geometry_of(old):
        with torch.inference_mode(tensor.is_inference()), torch.no_grad():
            tensor.data = old


def _restore_data(tensor: Tensor, old: Tensor) -> None:
    with torch.inference_mode(tensor.is_inference()), torch.no_grad():
        if tensor.layout is torch.strided:
            if not _is_freed(tensor):
                tensor.data.copy_(old)
        elif tensor.is_sparse:
            tensor.data = old
        elif tensor.is_nested or tensor.is_mkldnn:
            tensor.copy_(old)
        else:
            tensor.resize_as_sparse_(old).copy_(old)


def _is_freed(tensor: Tensor) -> bool:
    return tensor.layout is torch.strided and tensor.untyped_storage().nbytes() == 0
