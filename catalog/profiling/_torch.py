"""Every private torch API that profiling uses."""

from collections.abc import Iterator, MutableMapping
from contextlib import AbstractContextManager
from typing import Any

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


class Fakes:
    """Makes tensors that have a device and a shape, and no memory."""

    def __init__(self) -> None:
        self.mode = FakeTensorMode(allow_non_fake_inputs=True, allow_fallback_kernels=False)

    def like(self, tensor: Tensor, device: torch.device, storage: Any = None) -> Tensor:
        """Return a fake with the same layout, in `storage` if that is given, which is meta."""
        with torch._C._DisableTorchDispatch(), torch.no_grad():
            if storage is None:
                storage = torch.UntypedStorage(tensor.untyped_storage().nbytes(), device="meta")
            meta = torch.empty(0, dtype=tensor.dtype, device="meta")
            meta.set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())
        return FakeTensor(self.mode, meta, device)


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
    return torch._C._profiler._RecordFunctionFast(name)  # type: ignore[no-any-return]


def cpu_allocations(profiler: Any) -> list[int]:
    """Return the bytes that the CPU's allocator gave out and took back (negative), in order."""
    events = [e for e in profiler.profiler.kineto_results.events() if e.name() == "[memory]"]
    return [event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())]
