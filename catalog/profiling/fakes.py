"""Runs aten ops without memory for their results.

What depends on a weight is a fake tensor, which picks the kernels of its device, fused attention
among them. What does not, such as a mask, is computed for real, so the model can branch on it.
"""

import weakref
from typing import Any

import torch
from torch import Tensor, nn

from catalog.profiling._torch import (
    NEEDS_VALUES,
    Fakes,
    is_fake,
    kernel_name,
    layout_of,
    written_operands,
)
from catalog.profiling.fake_cache import FakeCache
from catalog.settings.sources import SourceSettings
from catalog.tracer.containers import operand_tensors, replace_tensors

# These keep a workspace for the backward pass, and their fake kernels give it no size.
_UNSIZED = {"aten::mkldnn_rnn_layer", "aten::_cudnn_rnn", "aten::miopen_rnn"}


class FakeKernels:
    def __init__(self, device: torch.device, *, has_weights: bool) -> None:
        self._fakes = Fakes()
        self._cache = FakeCache(self._fakes)
        self._device = device
        self._has_weights = has_weights
        self._value_bytes = SourceSettings.load().weightless_value_bytes
        self._storages: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
        # Real memory that a fake value was written into.
        self._overwritten: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()
        self.unsized: set[str] = set()

    def stand_in(self, tensor: Tensor) -> Tensor:
        """Return what replaces a tensor of the model: a copy of a small buffer, or else a fake."""
        if type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__ or tensor.is_quantized:
            raise NotImplementedError(f"a {type(tensor).__name__} has no fake form")
        is_weight = tensor.is_meta or isinstance(tensor, nn.Parameter)
        if is_weight or tensor.untyped_storage().nbytes() > self._value_bytes:
            return self.fake(tensor)
        return tensor.detach().clone()

    def fake(self, tensor: Tensor) -> Tensor:
        """Tensors that share memory get fakes that do."""
        if is_fake(tensor):
            return tensor
        storage = tensor.untyped_storage()
        if storage not in self._storages:
            self._storages[storage] = torch.UntypedStorage(storage.nbytes(), device="meta")
        device = self._device if tensor.is_meta else tensor.device
        return self._fakes.make(layout_of(tensor)._replace(device=device), self._storages[storage])

    def run(self, func: Any, args: Any, kwargs: Any, operands: list[Tensor]) -> Any:
        if (name := kernel_name(func)) in _UNSIZED and torch.is_grad_enabled():
            if self._has_weights:
                raise NotImplementedError(f"{name} does not say how much it keeps")
            self.unsized.add(name)
        if all(map(is_fake, operands)) and operands:
            return self._cache.run(func, args, kwargs, operands)
        if func.is_view and not is_fake(args[0]):
            return func(*args, **kwargs)
        written = operand_tensors(written_operands(func, args, kwargs))
        is_known = all(map(self._is_known, operands))
        if is_known and written:
            return func(*args, **kwargs)
        try:
            result = self._run_fake(func, args, kwargs, operands)
        except (*NEEDS_VALUES, NotImplementedError, RuntimeError):
            if not is_known:
                raise
            return func(*args, **kwargs)
        if is_known and all(t.nbytes <= self._value_bytes for t in operand_tensors([result])):
            return func(*args, **kwargs)
        self._overwritten.update(t.untyped_storage() for t in written if not is_fake(t))
        return result

    def _is_known(self, tensor: Tensor) -> bool:
        if is_fake(tensor) or tensor.is_meta:
            return False
        return tensor.layout is not torch.strided or (
            tensor.untyped_storage() not in self._overwritten
        )

    def _run_fake(self, func: Any, args: Any, kwargs: Any, operands: list[Tensor]) -> Any:
        if func is torch.ops.aten.index.Tensor:
            args = (args[0], [part for index in args[1] for part in self._positions(index)])
            operands = operand_tensors(args)
        fakes = {id(tensor): self.fake(tensor) for tensor in operands}
        args, kwargs = replace_tensors((args, kwargs), lambda tensor: fakes[id(tensor)])
        with self._fakes.mode:
            result = self._cache.run(func, args, kwargs, [fakes[id(t)] for t in operands])
        # An op that works in place must return the very tensor that it was given.
        originals = {id(fakes[id(tensor)]): tensor for tensor in operands}
        return replace_tensors(result, lambda tensor: originals.get(id(tensor), tensor))

    def _positions(self, index: Tensor | None) -> tuple[Tensor | None, ...]:
        """Turn a known mask into positions, whose count a fake kernel can see."""
        if index is not None and index.dtype is torch.bool and self._is_known(index):
            return index.nonzero().unbind(1)
        return (index,)
