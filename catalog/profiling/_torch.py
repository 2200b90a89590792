"""Every private torch API that profiling uses."""

from collections.abc import Iterator, MutableMapping
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch._subclasses.fake_tensor import (
    DataDependentOutputException,
    DynamicOutputShapeException,
    FakeTensor,
    FakeTensorMode,
)
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

# What a fake tensor raises when it is asked for a value, or for a shape that depends on values.
NEEDS_VALUES = (DataDependentOutputException, DynamicOutputShapeException)


class Layout(NamedTuple):
    shape: torch.Size
    strides: tuple[int, ...]
    offset: int
    dtype: torch.dtype
    device: torch.device


class Fakes:
    """Makes tensors that have a device and a shape, and no memory."""

    def __init__(self) -> None:
        self.mode = FakeTensorMode(allow_non_fake_inputs=True, allow_fallback_kernels=False)

    def make(self, layout: Layout, storage: torch.UntypedStorage) -> Tensor:
        """Return a fake in `storage`, which is on the meta device."""
        with torch._C._DisableTorchDispatch():
            meta = torch.empty(0, dtype=layout.dtype, device="meta")
            meta.set_(storage, layout.offset, layout.shape, layout.strides)
        return FakeTensor(self.mode, meta, layout.device)


def layout_of(tensor: Tensor) -> Layout:
    offset = int(tensor.storage_offset())
    return Layout(tensor.shape, tensor.stride(), offset, tensor.dtype, device_of(tensor))


def device_of(tensor: Tensor) -> torch.device:
    """Asking a fake for its `device` goes through the dispatcher."""
    return tensor.fake_device if isinstance(tensor, FakeTensor) else tensor.device


def is_fake(tensor: Tensor) -> bool:
    return isinstance(tensor, FakeTensor)


def storages(tensor: Tensor) -> Iterator[torch.UntypedStorage]:
    """Yield the memory under a tensor, which for a sparse or wrapper one is that of its parts."""
    if is_traceable_wrapper_subclass(tensor):
        parts = [getattr(tensor, name) for name in tensor.__tensor_flatten__()[0]]
    elif tensor.layout is torch.sparse_coo:
        parts = [tensor._indices(), tensor._values()]
    elif tensor.layout is torch.sparse_csr:
        parts = [tensor.crow_indices(), tensor.col_indices(), tensor.values()]
    else:
        parts = []
        if torch._C._has_storage(tensor):
            yield tensor.untyped_storage()
    for part in parts:
        if isinstance(part, Tensor):
            yield from storages(part)


def weight_tables(module: nn.Module) -> list[MutableMapping[str, Any]]:
    """Return a module's own parameters and buffers, to be replaced without its `__setattr__`."""
    return [module._parameters, module._buffers]


def kernel_name(func: Any) -> str:
    """Name an op of the dispatcher as the profiler does: `aten::addmm`."""
    schema = getattr(func, "_schema", None)
    return str(schema.name if schema else func.__name__)


def written_operands(func: Any, args: Any, kwargs: Any) -> list[Any]:
    """Return the arguments that an aten op writes in place."""
    return [
        args[position] if position < len(args) else kwargs.get(formal.name)
        for position, formal in enumerate(func._schema.arguments)
        if formal.alias_info and formal.alias_info.is_write
    ]


def newest_node() -> int:
    """Return the number of the autograd node that this thread made last."""
    return int(torch.autograd._get_sequence_nr()) - 1


def running_node() -> int | None:
    """Return the number of the autograd node that is running, in a backward pass."""
    node = torch._C._current_autograd_node()
    return None if node is None else int(node._sequence_nr())


def profiler_range(name: str) -> AbstractContextManager[Any]:
    """Return a `record_function` that costs under a microsecond."""
    return torch._C._profiler._RecordFunctionFast(name)


def cpu_allocations(profiler: Any) -> list[int]:
    """Return the bytes that the CPU's allocator gave out and took back (negative), in order."""
    events = [e for e in profiler.profiler.kineto_results.events() if e.name() == "[memory]"]
    return [event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())]
