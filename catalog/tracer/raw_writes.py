"""Finds writes made behind the dispatcher's back, by looking at the bytes.

Such code writes into memory whose address it was given, or into a fresh `empty`. Both are watched.
"""

from typing import Protocol

import torch
from torch import Tensor

from catalog.tracer.log import Leak
from catalog.tracer.memory import Memory

# What `empty` is filled with: a tiny, finite number in every float format.
_BLANK = 1


class Watch(Protocol):
    # What to report if the memory changes.
    leak: Leak
    # Whether an op's write would wipe out the evidence, so that it must be looked for first.
    checks_writes: bool

    def changed(self, tensor: Tensor, memory: Memory) -> bool: ...

    def accept_write(self, tensor: Tensor) -> None: ...


def can_watch(tensor: Tensor) -> bool:
    """Say whether the tensor has plain bytes of its own."""
    return (
        tensor.layout is torch.strided
        and not (tensor.is_meta or tensor.is_nested or tensor.is_quantized)
        and type(tensor).__torch_dispatch__ is Tensor.__torch_dispatch__
        and tensor.untyped_storage().nbytes() > 0
    )


class BlankWatch:
    """Over the result of `empty`, whose contents are ours to choose."""

    checks_writes = False

    def __init__(self, tensor: Tensor, leak: Leak) -> None:
        self.leak = leak
        self._size = tensor.untyped_storage().nbytes()
        _bytes(tensor).fill_(_BLANK)

    def changed(self, tensor: Tensor, memory: Memory) -> bool:
        if memory.owners(tensor)[0] != 0:
            return False
        differs = _bytes(tensor)[: self._size] != _BLANK
        unwritten = memory.unwritten_bytes()
        if unwritten is not None:
            differs = differs.cpu() & torch.from_numpy(unwritten[: self._size])
        return bool(differs.any())

    def accept_write(self, tensor: Tensor) -> None:
        """Do nothing: the memory's own map tells written bytes from blank ones."""


class CopyWatch:
    """Over memory whose address was handed out."""

    checks_writes = True

    def __init__(self, tensor: Tensor, leak: Leak) -> None:
        self.leak = leak
        self._copy = _bytes(tensor).clone()

    def changed(self, tensor: Tensor, memory: Memory) -> bool:
        return not torch.equal(_bytes(tensor), self._copy)

    def accept_write(self, tensor: Tensor) -> None:
        self._copy = _bytes(tensor).clone()


def _bytes(tensor: Tensor) -> Tensor:
    with torch._C._DisableTorchDispatch(), torch._C._DisableFuncTorch():
        return torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(
            tensor.untyped_storage()
        )
