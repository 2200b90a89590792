"""Makes a model's inputs at other batches and lengths."""

import copy
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from catalog.graph.profiles.document import Size
from catalog.tracer.assemble.calls import parameter_name, parameter_names
from catalog.tracer.containers import labelled_tensors
from catalog.tracer.weightless.kernels import Kernels, Layout

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


class Call(NamedTuple):
    """How a pass calls the model."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    # For each input by its name, some of its dimensions: two for a square mask.
    batch_dims: dict[str, list[int]]
    length_dims: dict[str, list[int]]
    # What an answer says of it.
    assumptions: Mapping[str, str] = {}


class ExampleInputs:
    """The caller's inputs. Each run gets a copy, since a model may change what it is handed."""

    def __init__(self, call: Call, function: Callable[..., Any]) -> None:
        self.call = call
        names = parameter_names(function)
        positional = {parameter_name(names, at): value for at, value in enumerate(call.args)}
        self._named = dict(labelled_tensors(positional | call.kwargs))
        self._tensors = list({id(tensor): tensor for tensor in self._named.values()}.values())
        self._batch = self._located(call.batch_dims)
        self._length = self._located(call.length_dims)
        # No op ties a mask to the length if the model only asks whether it has any padding.
        longer = {t.shape: self._length[id(t)] for t in self._tensors if id(t) in self._length}
        for tensor in self._tensors:
            if tensor.dtype is torch.bool and not tensor.is_nested and tensor.shape in longer:
                self._length.setdefault(id(tensor), longer[tensor.shape])
        self.size = Size(self._extent(self._batch), self._extent(self._length))

    def at(self, size: Size, kernels: Kernels | None = None) -> Arguments:
        """With `kernels`, an input that is too large to compute is a blank."""
        copies: dict[int, Tensor] = {}
        for tensor in self._tensors:
            extents = {
                dim: extent
                for dims, extent in ((self._batch, size.batch), (self._length, size.length))
                for dim in dims.get(id(tensor), ())
                if extent and extent != tensor.shape[dim]
            }
            made = _resized(tensor.detach(), extents, kernels)
            copies[id(tensor)] = made.requires_grad_(tensor.requires_grad)
        return (
            tuple(_copied(value, copies) for value in self.call.args),
            {name: _copied(value, copies) for name, value in self.call.kwargs.items()},
        )

    def notes(self) -> list[str]:
        """Name the inputs that keep their size while others are made longer."""
        return [
            f"The input {name} keeps its length of {tensor.shape[1]} at any other length."
            for name, tensor in self._named.items()
            if self._length and _is_tokens(tensor) and id(tensor) not in self._length
        ]

    def why_no_batch(self) -> str:
        sizes = {n: len(t) for n, t in self._named.items() if not t.is_nested and t.dim()}
        if len(set(sizes.values())) < 2:
            return "its inputs have no batch dimension"
        shown = ", ".join(f"{name} has {size}" for name, size in list(sizes.items())[:4])
        return f"its inputs disagree on the batch, as flat ids and their offsets do ({shown})"

    def _located(self, dims: Mapping[str, list[int]]) -> dict[int, list[int]]:
        return {id(self._named[name]): dims[name] for name in dims if name in self._named}

    def _extent(self, dims: dict[int, list[int]]) -> int | None:
        extents = (t.shape[dim] for t in self._tensors for dim in dims.get(id(t), ()))
        return next(extents, None) or None


def _is_tokens(tensor: Tensor) -> bool:
    is_integer = tensor.dtype in (torch.int32, torch.int64)
    return is_integer and not tensor.is_nested and tensor.dim() == 2 and tensor.shape[1] > 1


def _copied(value: Any, copies: dict[int, Tensor]) -> Any:
    """Copy a value that holds tensors or could come to, as a cache does."""
    if callable(value):
        return value
    try:
        return copy.deepcopy(value, dict(copies))
    except TypeError:  # It holds a lock or a file.
        return value


def _resized(tensor: Tensor, extents: dict[int, int], kernels: Kernels | None) -> Tensor:
    if not (extents or tensor.is_meta):
        return tensor.clone()
    shape = [extents.get(dim, size) for dim, size in enumerate(tensor.shape)]
    is_channels_last = tensor.dim() == 4 and not tensor.is_contiguous() and tensor.stride(1) == 1
    form = torch.channels_last if is_channels_last else torch.contiguous_format
    if kernels and (
        tensor.is_meta or math.prod(shape) * tensor.element_size() > kernels.limit_for(tensor.dtype)
    ):
        on_meta = torch.empty(shape, dtype=tensor.dtype, device="meta", memory_format=form)
        return kernels.unknown(Layout.of(on_meta))
    for dim, extent in sorted(extents.items(), key=lambda item: item[1] / tensor.shape[item[0]]):
        tensor = _stretched(tensor, dim, extent)
    return tensor.clone(memory_format=form)


def _stretched(tensor: Tensor, dim: int, extent: int) -> Tensor:
    """Repeat or drop entries evenly, which keeps padding, and a last token that ends the text."""
    old = tensor.shape[dim]
    if dim and old > 1 and _is_tokens(tensor):
        positions = torch.arange(max(old, extent), dtype=tensor.dtype, device=tensor.device)
        if bool((tensor == positions[:old]).all()):
            return positions[:extent].expand(len(tensor), extent)
    index = torch.linspace(0, old - 1, extent, device=tensor.device).floor().long()
    return tensor.index_select(dim, index)
