"""Every private torch API that profiling uses."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from catalog.tracer._torch import has_storage, parameter_groups

# Tensors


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
        if has_storage(tensor):
            yield tensor.untyped_storage()
    for part in parts:
        if isinstance(part, Tensor):
            yield from storages(part)


def rebuilt(tensor: Tensor, replace: Callable[[Tensor], Tensor]) -> Tensor | None:
    """Return a wrapper such as a quantized weight around other parts. None for a plain tensor."""
    if not is_traceable_wrapper_subclass(tensor):
        return None
    names, context = tensor.__tensor_flatten__()
    parts = {name: getattr(tensor, name) for name in names}
    parts = {name: replace(p) if isinstance(p, Tensor) else p for name, p in parts.items()}
    made: Tensor = type(tensor).__tensor_unflatten__(parts, context, tensor.size(), tensor.stride())
    return made


def as_parameter(tensor: Tensor, requires_grad: bool) -> Tensor:
    if type(tensor) is Tensor:
        return nn.Parameter(tensor, requires_grad)
    vars(tensor)["_is_param"] = True
    return tensor.requires_grad_(requires_grad)


# Modules


def remove_sharding_hooks(module: nn.Module) -> None:
    tables: list[dict[int, Any]] = [module._forward_pre_hooks, module._forward_hooks]
    for hooks in tables:
        for key, hook in list(hooks.items()):
            if getattr(hook, "__module__", "").startswith("torch.distributed.fsdp"):
                del hooks[key]


def casts_parameters(module: Any) -> bool:
    """Say whether `fully_shard` computes in another dtype than the weights'."""
    return module._get_fsdp_state()._mp_policy.param_dtype is not None


def stays_unsharded(module: Any) -> bool:
    """Say whether `fully_shard` keeps a block's whole weights from forward to backward."""
    groups = [] if module._get_fsdp_state()._is_root else parameter_groups(module)
    return any(group.post_forward_mesh_info != group.mesh_info for group in groups)


# The dispatcher and autograd


def kernel_name(func: Any) -> str:
    """Name an op of the dispatcher as the profiler does: `aten::addmm`."""
    schema = getattr(func, "_schema", None)
    return str(schema.name if schema else func.__name__)


def has_dispatch_mode() -> bool:
    return torch._C._len_torch_dispatch_stack() > 0


def run_cpu_kernel(func: Any, args: Any, kwargs: Any) -> Any:
    """Run an op's C++ code directly, so that a mode sees the ops that it calls."""
    return func._op_dk(torch._C.DispatchKey.CPU, *args, **kwargs)


def backward(loss: Tensor) -> None:
    """`loss.backward()` would switch function modes off, also for a checkpoint's second run."""
    torch.autograd.graph._engine_run_backward(
        (loss,), (torch.ones_like(loss),), False, False, (), True, True
    )


def newest_node() -> int:
    """Return the number of the autograd node that this thread made last."""
    return int(torch.autograd._get_sequence_nr()) - 1


def running_node() -> int | None:
    """Return the number of the autograd node that is running, in a backward pass."""
    node = torch._C._current_autograd_node()
    return None if node is None else int(node._sequence_nr())


# The profiler


def profiler_range(name: str) -> AbstractContextManager[Any]:
    """Return a `record_function` that costs under a microsecond."""
    return torch._C._profiler._RecordFunctionFast(name)


def on_all_threads() -> Any:
    """Return the profiler's option to follow other threads, or None where torch has none."""
    try:
        return torch._C._profiler._ExperimentalConfig(profile_all_threads=True)
    except TypeError:
        return None


def cpu_allocations(profiler: Any) -> list[int]:
    """Return the bytes that the CPU's allocator gave out and took back (negative), in order."""
    events = [e for e in profiler.profiler.kineto_results.events() if e.name() == "[memory]"]
    return [event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())]
