"""Finds the batch and the length in a model's inputs, and makes inputs of other sizes."""

import copy
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from torch import Tensor

from catalog.errors import InvalidInput, unknown
from catalog.graph.profiles.document import Dimension, Size
from catalog.tracer.assemble.calls import parameter_name, parameter_names
from catalog.tracer.containers import labelled_tensors

# For each input by its name, the position of a dimension, or several as in a square mask.
Dims = Mapping[str, int | Iterable[int]]
Arguments = tuple[tuple[Any, ...], dict[str, Any]]


class ExampleInputs:
    """The caller's inputs. Each run gets a copy, since a model may change what it is handed."""

    def __init__(
        self,
        arguments: Arguments,
        function: Callable[..., Any],
        batch_dims: Dims | None,
        length_dims: Dims | None,
    ) -> None:
        self._arguments = arguments
        names = parameter_names(function)
        positional = {parameter_name(names, at): value for at, value in enumerate(arguments[0])}
        self._named = dict(labelled_tensors(positional | arguments[1]))
        self._tensors = list({id(tensor): tensor for tensor in self._named.values()}.values())
        self._dims: dict[Dimension, list[tuple[Tensor, int]]] = {}
        self._dims["batch"] = self._batch() if batch_dims is None else self._given(batch_dims)
        self._dims["length"] = self._length() if length_dims is None else self._given(length_dims)
        self.size = Size(self._extent("batch"), self._extent("length"))

    def at(self, size: Size) -> Arguments:
        copies = {id(tensor): tensor.detach() for tensor in self._tensors}
        for name, dims in self._dims.items():
            if getattr(size, name) != getattr(self.size, name):
                for tensor, dim in dims:
                    copies[id(tensor)] = _stretched(copies[id(tensor)], dim, getattr(size, name))
        for tensor in self._tensors:
            copies[id(tensor)] = copies[id(tensor)].clone().requires_grad_(tensor.requires_grad)
        args, kwargs = self._arguments
        return (
            tuple(_copied(value, copies) for value in args),
            {name: _copied(value, copies) for name, value in kwargs.items()},
        )

    def notes(self) -> list[str]:
        """Name the inputs that keep their size while others are made longer."""
        longer = {id(tensor) for tensor, _ in self._dims["length"]}
        return [
            f"The input {name} keeps its length of {tensor.shape[1]} at any other length."
            for name, tensor in self._named.items()
            if longer and _is_tokens(tensor) and id(tensor) not in longer
        ]

    def _batch(self) -> list[tuple[Tensor, int]]:
        tensors = [t for t in self._tensors if not t.is_nested and t.dim() and t.shape[0]]
        args, kwargs = self._arguments
        first = next(iter((*args, *kwargs.values())), None)
        # A detector takes a list of images, whose first dimension is their channels.
        if not tensors or (isinstance(first, list) and _is_image(tensors[0])):
            return []
        return [(tensor, 0) for tensor in tensors if tensor.shape[0] == tensors[0].shape[0]]

    def _length(self) -> list[tuple[Tensor, int]]:
        batched = [tensor for tensor, dim in self._dims["batch"] if dim == 0 and tensor.dim() > 1]
        tokens = next(filter(_is_tokens, batched), None)
        if tokens is None:
            return []
        # A third dimension may be an embedding's; a fourth makes it an image.
        return [(t, 1) for t in batched if t.dim() <= 3 and t.shape[1] == tokens.shape[1]]

    def _given(self, dims: Dims) -> list[tuple[Tensor, int]]:
        if not isinstance(dims, Mapping):
            raise InvalidInput('Name dimensions by their input, as in batch_dims={"src": 1}.')
        found = []
        for name, positions in dims.items():
            if name not in self._named:
                raise unknown("input", name, self._named, f"It has {', '.join(self._named)}.")
            tensor = self._named[name]
            for dim in [positions] if isinstance(positions, int) else positions:
                if not -tensor.dim() <= dim < tensor.dim():
                    raise InvalidInput(f"The input {name} has no dimension {dim}.")
                found.append((tensor, dim % tensor.dim()))
        return found

    def _extent(self, name: Dimension) -> int | None:
        extents = {tensor.shape[dim] for tensor, dim in self._dims[name]}
        if len(extents) > 1:
            raise InvalidInput(
                f"The dimensions in {name}_dims differ in size: {sorted(extents)}. Name only "
                "those that grow together."
            )
        return (extents.pop() or None) if extents else None


def _is_tokens(tensor: Tensor) -> bool:
    is_integer = tensor.dtype in (torch.int32, torch.int64)
    return is_integer and not tensor.is_nested and tensor.dim() == 2 and tensor.shape[1] > 1


def _is_image(tensor: Tensor) -> bool:
    return tensor.dim() == 3 and tensor.shape[0] == 3 and tensor.is_floating_point()


def _copied(value: Any, copies: dict[int, Tensor]) -> Any:
    """Copy a value that holds tensors or could come to, as a cache does."""
    if callable(value):
        return value
    try:
        return copy.deepcopy(value, dict(copies))
    except TypeError:  # It holds a lock or a file.
        return value


def _stretched(tensor: Tensor, dim: int, extent: int) -> Tensor:
    """Repeat or drop entries evenly, which keeps padding, and a last token that ends the text."""
    old = tensor.shape[dim]
    shape = [extent if at == dim else size for at, size in enumerate(tensor.shape)]
    if dim and old > 1 and _is_tokens(tensor) and not tensor.is_meta:
        positions = torch.arange(max(old, extent), dtype=tensor.dtype, device=tensor.device)
        if bool((tensor == positions[:old]).all()):
            return positions[:extent].expand(shape)
    index = torch.linspace(0, old - 1, extent, device=tensor.device).floor().long()
    stretched = tensor.index_select(dim, index)
    if tensor.dim() == 4 and not tensor.is_contiguous() and tensor.stride(1) == 1:
        return stretched.contiguous(memory_format=torch.channels_last)
    return stretched
