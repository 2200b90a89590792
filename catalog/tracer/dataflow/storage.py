"""Which write last touched each element of a storage."""

import threading
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from catalog.tracer._torch import sparse_values
from catalog.tracer.records import Geometry, StorageState, Value

_LOCK = threading.Lock()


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
        return tensor if tensor.is_mkldnn else sparse_values(tensor).untyped_storage()


def record_write(storage: StorageState, tensor: Tensor, value: Value) -> None:
    """Note that `value` now fills the elements of `tensor`."""
    geometry = value.geometry = geometry_of(tensor)
    with _LOCK:
        value.version = storage.version + 1
        if geometry is None or _covers_storage(tensor):
            storage.last_writers = None
        else:
            _region(storage, tensor, geometry)[...] = value.version
        storage.writes[value.version] = value
        storage.version = value.version


def versions_in(storage: StorageState, tensor: Tensor) -> list[int]:
    """Return, in order, the versions whose writes are still in `tensor`."""
    with _LOCK:
        if storage.last_writers is None:
            return [storage.version]
        geometry = geometry_of(tensor)
        region = storage.last_writers if geometry is None else _region(storage, tensor, geometry)
        if region.size == 0:
            return [0]
        first = int(region.min())
        return [first] if first == region.max() else np.unique(region).tolist()


def latest_version_in(storage: StorageState, tensor: Tensor) -> int:
    return storage.version if _covers_storage(tensor) else versions_in(storage, tensor)[-1]


def unwritten_bytes(storage: StorageState) -> NDArray[np.bool_] | None:
    """Return a mask of the bytes that no write touched, or None if there was no partial write."""
    writers = storage.last_writers
    return None if writers is None else np.repeat(writers == 0, storage.unit)


def _region(storage: StorageState, tensor: Tensor, geometry: Geometry) -> NDArray[np.int32]:
    """Return the part of `last_writers` that lies under a tensor, as a view."""
    shape, strides, offset, size = geometry
    writers = _fit_writers(storage, tensor.untyped_storage().nbytes(), size)
    if 0 in shape:
        return writers[:0]
    step = size // storage.unit * writers.itemsize
    # Broadcast dimensions add no elements, and an element may span several units.
    dims = [(n, stride * step) for n, stride in zip(shape, strides, strict=True) if stride]
    lengths, steps = zip(*dims, (size // storage.unit, writers.itemsize), strict=True)
    return np.ndarray(lengths, writers.dtype, writers, offset * step, steps)


def _fit_writers(storage: StorageState, nbytes: int, element_size: int) -> NDArray[np.int32]:
    """Return `last_writers`, made finer for a narrower dtype and longer for a resized storage."""
    writers = storage.last_writers
    if writers is None:
        storage.unit = element_size
        # Untouched zero pages take no memory, which matters for a large cache on meta.
        writers = np.zeros(nbytes // element_size, np.int32)
        if storage.version:
            writers[:] = storage.version
    elif element_size < storage.unit:
        writers = np.repeat(writers, storage.unit // element_size)
        storage.unit = element_size
    if (missing := nbytes // storage.unit - writers.size) > 0:
        writers = np.pad(writers, (0, missing))
    storage.last_writers = writers
    return writers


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
