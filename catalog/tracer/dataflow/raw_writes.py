"""Finds writes made without the dispatcher, by looking at the bytes.

Such code writes into memory whose address it was given, or into a fresh `empty`. Both are watched.
"""

import torch
from torch import Tensor

from catalog.tracer._torch import no_modes
from catalog.tracer.dataflow.storage import unwritten_bytes, versions_in
from catalog.tracer.records import BlindSpotCandidate, OpRecord, StorageState

# What `empty` is filled with: a tiny, finite number in every float format.
_BLANK = 1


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

    def __init__(self, tensor: Tensor, op: OpRecord) -> None:
        self.candidate = _untracked_write(op)
        self._size = tensor.untyped_storage().nbytes()
        _bytes(tensor).fill_(_BLANK)

    def changed(self, tensor: Tensor, storage: StorageState) -> bool:
        if versions_in(storage, tensor)[0] != 0:
            return False
        differs = _bytes(tensor)[: self._size] != _BLANK
        unwritten = unwritten_bytes(storage)
        if unwritten is not None:
            differs = differs.cpu() & torch.from_numpy(unwritten[: self._size])
        return bool(differs.any())

    def accept_write(self, tensor: Tensor) -> None:
        """Do nothing: `last_writers` tells written bytes from blank ones."""


class CopyWatch:
    """Over memory whose address was handed out."""

    checks_writes = True

    def __init__(self, tensor: Tensor, op: OpRecord) -> None:
        self.candidate = _untracked_write(op)
        self._copy = _bytes(tensor).clone()

    def changed(self, tensor: Tensor, storage: StorageState) -> bool:
        return not torch.equal(_bytes(tensor), self._copy)

    def accept_write(self, tensor: Tensor) -> None:
        self._copy = _bytes(tensor).clone()


def _untracked_write(op: OpRecord) -> BlindSpotCandidate:
    return BlindSpotCandidate("untracked_write", op.call, op.source, op.name)


def _bytes(tensor: Tensor) -> Tensor:
    with no_modes():
        return torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(
            tensor.untyped_storage()
        )
