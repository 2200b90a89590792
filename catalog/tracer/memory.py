"""Which write last touched each element of a storage."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from catalog.tracer.log import Value
    from catalog.tracer.raw_writes import Watch

_LOCK = threading.Lock()


# Where a strided tensor's elements lie in its storage: shape, strides, offset and element size.
Geometry = tuple[tuple[int, ...], tuple[int, ...], int, int]


def geometry_of(tensor: Tensor) -> Geometry | None:
    """Return None for sparse, nested and other layouts, which count as their whole storage."""
    if tensor.layout is not torch.strided or tensor.is_nested:
        return None
    offset = int(tensor.storage_offset())
    return tensor.shape, tensor.stride(), offset, tensor.element_size()


def storage_of(tensor: Tensor) -> Any:
    """Return the object that all aliases of a tensor's values share."""
    try:
        return tensor.untyped_storage()
    except (RuntimeError, NotImplementedError):
        if tensor.is_mkldnn:
            return tensor
        return (tensor._values() if tensor.is_sparse else tensor.values()).untyped_storage()


class Memory:
    """One storage. Writes are numbered from 1, and 0 stands for what it held at first."""

    __slots__ = (
        "_owners",
        "_unit",
        "clock",
        "origin",
        "storage",
        "tracks_writes",
        "views",
        "watch",
        "writes",
    )

    origin: Value

    def __init__(self, storage: Any) -> None:
        self.storage = storage  # A weak reference.
        self.clock = 0
        self.writes: dict[int, Value] = {}
        self.views: list[Value] = []
        self.watch: Watch | None = None
        self.tracks_writes = True
        # The last write to each `_unit` bytes. None while the latest write covers everything.
        self._owners: NDArray[np.int32] | None = None
        self._unit = 0

    def write(self, tensor: Tensor, value: Value) -> None:
        """Note that `value` now fills the elements of `tensor`."""
        geometry = value.geometry = geometry_of(tensor)
        with _LOCK:
            if geometry is None or _covers_storage(tensor):
                self._owners = None
            else:
                self._region(tensor, geometry)[...] = self.clock + 1
            value.clock = self.clock + 1
            self.writes[value.clock] = value
            self.clock = value.clock

    def owners(self, tensor: Tensor) -> list[int]:
        """Return, in order, the writes whose results are in `tensor`."""
        with _LOCK:
            if self._owners is None:
                return [self.clock]
            geometry = geometry_of(tensor)
            region = self._owners if geometry is None else self._region(tensor, geometry)
            if region.size == 0:
                return [0]
            first = int(region.min())
            return [first] if first == region.max() else np.unique(region).tolist()

    def last_write(self, tensor: Tensor) -> int:
        """Return the latest write that touched `tensor`."""
        return self.clock if _covers_storage(tensor) else self.owners(tensor)[-1]

    def unwritten_bytes(self) -> NDArray[np.bool_] | None:
        """Return a mask of the bytes that no write touched, or None if there was no write."""
        return None if self._owners is None else np.repeat(self._owners == 0, self._unit)

    def _region(self, tensor: Tensor, geometry: Geometry) -> NDArray[np.int32]:
        shape, strides, offset, size = geometry
        owners = self._fitted(tensor.untyped_storage().nbytes(), size)
        if 0 in shape:
            return owners[:0]
        step = size // self._unit * owners.itemsize
        # Broadcast dimensions add no elements, and an element may span several units.
        dims = [(n, stride * step) for n, stride in zip(shape, strides, strict=True) if stride]
        lengths, steps = zip(*dims, (size // self._unit, owners.itemsize), strict=True)
        return np.ndarray(lengths, owners.dtype, owners, offset * step, steps)

    def _fitted(self, nbytes: int, element_size: int) -> NDArray[np.int32]:
        """Return the map, made finer for a narrower dtype and longer for a resized storage."""
        owners = self._owners
        if owners is None:
            self._unit = element_size
            # Untouched zero pages take no memory, which matters for a large cache on meta.
            owners = np.zeros(nbytes // element_size, np.int32)
            if self.clock:
                owners[:] = self.clock
        elif element_size < self._unit:
            owners = np.repeat(owners, self._unit // element_size)
            self._unit = element_size
        if (missing := nbytes // self._unit - owners.size) > 0:
            owners = np.pad(owners, (0, missing))
        self._owners = owners
        return owners


def _covers_storage(tensor: Tensor) -> bool:
    if tensor.layout is not torch.strided or tensor.is_nested:
        return True
    if tensor.numel() * tensor.element_size() != tensor.untyped_storage().nbytes():
        return False
    if tensor.is_contiguous():
        return True
    span = 1
    for stride, length in sorted(zip(tensor.stride(), tensor.shape, strict=True)):
        if length > 1 and stride != span:
            return False
        span *= length
    return True
