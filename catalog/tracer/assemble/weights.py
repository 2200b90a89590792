"""Finds a module's weights where they are packed, and describes weights for the document."""

from collections.abc import Iterator
from functools import cache, lru_cache
from inspect import isfunction
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from catalog.tracer._torch import packed_dtype
from catalog.tracer.containers import inner_tensors

# Part of the document format. Of a larger buffer, only this many evenly spaced values are summed.
CHECKSUM_VALUES = 65_536

_STORED_AS = {
    torch.qint8: torch.int8,
    torch.quint8: torch.uint8,
    torch.qint32: torch.int32,
}


class Weight(NamedTuple):
    # Its first name.
    name: str
    tensor: Tensor
    is_parameter: bool
    # Whether checkpoints hold it.
    is_saved: bool = True


def packed_weights(module: nn.Module) -> Iterator[tuple[str, Tensor]]:
    """Yield the weights of one of torch's quantized layers, which are not among its parameters."""
    for accessor in _accessors(type(module)):  # type: ignore[arg-type]
        found = getattr(module, accessor)()
        for name, tensor in found.items() if isinstance(found, dict) else [(accessor, found)]:
            if isinstance(tensor, Tensor):
                # Half-precision weights are unpacked as float32.
                is_half = packed_dtype(module) is torch.float16 and tensor.dim() > 1
                yield name, tensor.detach().half() if is_half else tensor.detach()


@lru_cache(maxsize=1024)
def _accessors(kind: type) -> tuple[str, ...]:
    if not any(base.__module__.startswith("torch.ao.nn.") for base in kind.__mro__):
        return ()
    names = ("weight", "bias", "get_weight", "get_bias")
    return tuple(name for name in names if isfunction(getattr(kind, name, None)))


def stored_dtype(weight: Tensor) -> torch.dtype:
    """Return the dtype that a weight's values are kept in, which a quantized subclass hides."""
    while inner := inner_tensors(weight):
        weight = max(inner, key=Tensor.numel)
    return _STORED_AS.get(weight.dtype, weight.dtype)


@cache
def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def checksum(buffer: Tensor) -> list[float] | None:
    """Return sums that change with a buffer's values and their order, but hardly with rounding."""
    is_plain = buffer.layout is torch.strided and not (buffer.is_quantized or buffer.is_nested)
    if buffer.is_meta or not is_plain or inner_tensors(buffer):
        return None
    flat = buffer.detach().resolve_conj().flatten()
    # An odd stride, so that the sample is not one column of a matrix.
    sample = flat[:: len(flat) // CHECKSUM_VALUES | 1].cpu()
    numbers = (
        (torch.view_as_real(sample).flatten() if sample.is_complex() else sample).double().numpy()
    )
    finite = np.isfinite(numbers)
    numbers = np.where(finite, numbers, 0.0)
    # Signed sums could cancel, and leave little but rounding errors.
    parts = (numbers.clip(min=0), -numbers.clip(max=0), ~finite)
    places = 1.0 + np.arange(len(numbers)) % 251
    sums = [float((part * places).sum()) + 0.0 for part in parts]
    return sums if np.isfinite(sums).all() else None
