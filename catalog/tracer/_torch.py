"""Every private torch API that the tracer uses. tests/tracer/test_torch.py tests each."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from operator import attrgetter
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch._C import DispatchKey, _functorch
from torch._functorch.autograd_function import custom_function_call
from torch._ops import HigherOrderOperator, OpOverload, OpOverloadPacket
from torch.autograd import forward_ad
from torch.nn.modules.instancenorm import _InstanceNorm
from torch.utils._device import _device_constructors
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.checkpoint import CheckpointFunction, _CheckpointFrame

__all__ = ["HigherOrderOperator", "OpOverload", "OpOverloadPacket", "tree_leaves", "tree_map_only"]

# Modes

DisableTorchFunction = torch._C.DisableTorchFunction
DisableTorchDispatch = torch._C._DisableTorchDispatch
no_torch_function: Any = torch._C._disabled_torch_function_impl
is_torch_function_disabled = torch._C._is_torch_function_all_disabled
is_autocast_enabled = torch._C._is_any_autocast_enabled
_MODES_SEE_HIGHER_ORDER_OPS = hasattr(TorchDispatchMode, "supports_higher_order_operators")


def hides_from_modes(op: HigherOrderOperator) -> bool:
    """A custom autograd function under `vmap` is resolved before it could reach a mode."""
    return not _MODES_SEE_HIGHER_ORDER_OPS and op is not custom_function_call


class ThreadDispatchMode(TorchDispatchMode):
    """Torch's base class also saves and restores process-wide flags, which two threads corrupt."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Compilation is off during a trace, so no guard against it is needed.

    def __enter__(self) -> Self:
        torch._C._push_on_torch_dispatch_stack(self)
        return self

    def __exit__(self, *_: object) -> None:
        torch._C._pop_torch_dispatch_stack(None)


@contextmanager
def no_modes() -> Iterator[None]:
    """Run torch code that no mode, subclass or functorch transform sees."""
    with DisableTorchFunction(), torch._C._DisableTorchDispatch(), torch._C._DisableFuncTorch():
        yield


# Operators

schema_of: Callable[[Any], Any] = attrgetter("_schema")
set_grad_enabled = torch._C._set_grad_enabled
to_dlpack = torch._C._to_dlpack
device_constructors = _device_constructors
pack_padded_sequence = torch.ops.aten._pack_padded_sequence


def kernel_of(op: Any) -> Callable[..., Any]:
    """Return the op itself, less a layer of Python."""
    return op._op if type(op) is OpOverload else op


def is_dispatched(op: Any) -> bool:
    """Tell a dispatcher op from one of TorchScript's own, such as `add` for two lists."""
    return torch._C._dispatch_has_kernel(op.name())


def is_composite(op: Any) -> bool:
    """Say whether an op has no kernel of its own, and only calls others."""
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    return (
        is_dispatched(op)
        and has_kernel(op.name(), DispatchKey.CompositeImplicitAutograd)
        and not any(has_kernel(op.name(), key) for key in (DispatchKey.CPU, DispatchKey.CUDA))
    )


def decompose(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return op._op_dk(DispatchKey.CompositeImplicitAutograd, *args, **kwargs)


# Tensors

version_of: Callable[[Tensor], int] = attrgetter("_version")
base_of: Callable[[Tensor], Tensor | None] = attrgetter("_base")
has_storage = torch._C._has_storage
# The dispatcher may hand over a new Python object for the same generator each time.
generator_id: Callable[[torch.Generator], int] = attrgetter("_cdata")


def without_memory(
    kind: type[Tensor], shape: Any, strides: Any, dtype: torch.dtype, device: torch.device
) -> Tensor:
    """Return a tensor of a subclass, whose storage has a size and nothing behind it."""
    return Tensor._make_wrapper_subclass(kind, shape, strides, dtype=dtype, device=device)


def as_class(kind: type[Tensor], tensor: Tensor) -> Tensor:
    """Return a tensor of a subclass in the same storage, unknown to autograd."""
    return Tensor._make_subclass(kind, tensor)


def unwrap_functorch(tensor: Tensor) -> Tensor:
    """Return the tensor under the wrappers of vmap and its kin."""
    while _functorch.is_functorch_wrapped_tensor(tensor):
        tensor = _functorch.get_unwrapped(tensor)
    return tensor


def vmap_levels() -> int:
    """Return how many calls of `vmap` this thread is inside."""
    stack = _functorch.get_interpreter_stack()
    return sum(level.key() == _functorch.TransformType.Vmap for level in stack) if stack else 0


def sparse_values(tensor: Tensor) -> Tensor:
    return tensor._values() if tensor.is_sparse else tensor.values()


def fix_weakref(tensor: Tensor) -> None:
    """Make safe a tensor that came out of a weak reference while only C++ owned it."""
    tensor._fix_weakref()  # type: ignore[attr-defined]


def save_version(tensor: Tensor) -> Callable[[], None]:
    """Return a function that sets a tensor's version counter back to what it is now."""
    return torch.autograd.grad_mode._unsafe_preserve_version_counter(tensor).__exit__


# Autograd

is_forward_ad_enabled = torch._C._is_fwd_grad_enabled
CheckpointBackward = CheckpointFunction._backward_cls
REENTRANT_CODE = CheckpointFunction.forward.__code__


@contextmanager
def wrapping_recomputations(wrap: Callable[[Any], Any]) -> Iterator[None]:
    """Have each new checkpoint, reentrant or not, run `wrap(function)` in its backward pass."""
    forward, start = CheckpointFunction.forward, _CheckpointFrame.__init__

    def reentrant(ctx: Any, *args: Any) -> Any:
        result = forward(ctx, *args)
        ctx.run_function = wrap(ctx.run_function)
        return result

    def non_reentrant(frame: Any, *args: Any, **kwargs: Any) -> None:
        start(frame, *args, **kwargs)
        frame.recompute_fn = wrap(frame.recompute_fn)

    patches = [
        (CheckpointFunction, "forward", staticmethod(forward), staticmethod(reentrant)),
        (_CheckpointFrame, "__init__", start, non_reentrant),
    ]
    with ExitStack() as stack:
        for owner, name, plain, patched in patches:
            setattr(owner, name, patched)
            stack.callback(setattr, owner, name, plain)
        yield


def in_backward_pass() -> bool:
    return torch._C._current_graph_task_id() != -1


def in_dual_level() -> bool:
    return forward_ad._current_level >= 0


def sequence_number(node: Any) -> int:
    return node._sequence_nr()  # type: ignore[no-any-return]


# Modules

parameters_of: Callable[[nn.Module], dict[str, Any]] = attrgetter("_parameters")
buffers_of: Callable[[nn.Module], dict[str, Any]] = attrgetter("_buffers")
children_of: Callable[[nn.Module], dict[str, Any]] = attrgetter("_modules")
InstanceNorm = _InstanceNorm
CALL_CODE = nn.Module._call_impl.__code__
MODULE_ATTRIBUTES = frozenset(vars(nn.Module()))
HOOK_TABLES = tuple(
    name
    for name, value in vars(nn.Module()).items()
    if isinstance(value, dict) and name not in ("_parameters", "_buffers", "_modules")
)


def unsaved_buffers(module: nn.Module) -> set[str]:
    """Return the names of the buffers that `state_dict` leaves out."""
    return vars(module).get("_non_persistent_buffers_set", set())  # type: ignore[no-any-return]


def packed_dtype(layer: nn.Module) -> torch.dtype | None:
    """Return the dtype in which a quantized layer keeps its weights, where it tells."""
    return getattr(getattr(layer, "_packed_params", layer), "dtype", None)


def is_compiler_loaded() -> bool:
    return "torch._dynamo" in sys.modules


def is_anything_compiled() -> bool:
    """Say whether this process has called `torch.compile`."""
    backends = getattr(sys.modules.get("torch._dynamo.eval_frame"), "cached_backends", {})
    return any(map(callable, backends.values()))


def unwrap_compiled(module: nn.Module) -> nn.Module:
    """Return the module that `torch.compile` wrapped, or else the module itself."""
    wrapper = getattr(sys.modules.get("torch._dynamo.eval_frame"), "OptimizedModule", ())
    return module.get_submodule("_orig_mod") if isinstance(module, wrapper) else module


# Distributed

# The methods by which a group of `fully_shard`'s parameters is gathered and freed.
SHARDING_METHODS = ("unshard", "reshard")
# The method that hands a module's inputs on through an autograd function of `fully_shard`'s own.
SHARDING_HOOK = "_register_post_backward_hook"


def parameter_groups(module: Any) -> list[Any]:
    """Return the groups of parameters that `fully_shard` gathers for one of its modules."""
    state = module._get_fsdp_state()
    groups = getattr(state, "_fsdp_param_groups", None)
    return [*filter(None, [state._fsdp_param_group] if groups is None else groups)]


def gathered_parameters(group: Any) -> list[tuple[Tensor, Tensor]]:
    """Return each of a group's shards with the whole parameter, where that has been gathered."""
    return [
        (held.sharded_param, held._unsharded_param)
        for held in group.fsdp_params
        if hasattr(held, "_unsharded_param")
    ]


def default_store() -> Any:
    """Return the key-value store that the processes of a distributed run share."""
    return torch.distributed.distributed_c10d._get_default_store()
