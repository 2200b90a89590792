"""What each dispatcher op does to its operands: read from its schema, corrected by tables."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKey
from torch._ops import OpOverload
from torch.utils.flop_counter import flop_registry

from catalog.tracer.containers import operand_tensors

# Ops that take only shape, dtype or device from their first argument, or overwrite it unread.
_IGNORES_SELF = re.compile(
    r"\w+_like|new_\w+|_new_zeros_with_same_feature_meta|lift_fresh|(_foreach_)?(copy|fill|zero)_?"
    r"|(uniform|normal|bernoulli|random|exponential|geometric|cauchy|log_normal)_"
)
# Ops that add `beta` times their first argument, and never read it when beta is 0.
_SCALES_SELF = re.compile(r"(addmm|addbmm|baddbmm|addmv|addr)_?")
# Ops that change which memory a tensor object shows, and not what is in it.
_REBINDS = re.compile(r"set_|resize_|resize_as_")
_METADATA = re.compile(
    r"(sym_)?(size|stride|numel|storage_offset|is_contiguous)|dim|device|layout|is_same_size"
    r"|is_strides_like_format|is_non_overlapping_and_dense|is_pinned|is_set_to|is_coalesced"
    r"|(sparse|dense)_dim|_nnz|q_(scale|zero_point)|qscheme|record_stream|_has_same_storage_numel"
    r"|_fused_sdp_choice|_use_cudnn_ctc_loss|_record_function\w+"
)
# Kernels that update running statistics although their schemas do not say so.
_BATCH_NORM = re.compile(r"(native|cudnn|miopen)_batch_norm")
# Collectives write their first argument, which their schemas do not say. Only these read it too.
_READS_OWN_TARGET = re.compile(r"(allreduce|allreduce_coalesced|reduce|broadcast)_")
# Kernels that multiply and add. Without a formula their FLOPs are unknown, which is not zero.
_MULTIPLIES = re.compile(
    r".*(mm|matmul|mv|dot|rnn|lstm|gru|attention|transformer|conv(?!ert)|cdist|pdist|fft|linalg_"
    r"(?!vector_norm|cross)|trilinear|_linear|cholesky|triangular_solve)(?<!gamm)(?<!cumm).*"
)
_NO_ARITHMETIC = {"aten", "prim", "prims", "profiler", "c10d", "_c10d_functional"}

# An argument's position and keyword.
Slot = tuple[int, str]


@dataclass(frozen=True, slots=True)
class Effects:
    # The op itself, less a layer of Python.
    run: Callable[..., Any]
    name: str
    reads: tuple[Slot, ...]
    writes: tuple[Slot, ...]
    is_view: bool
    is_metadata: bool
    is_batch_norm: bool
    scales_self: bool
    # Inference mode skips the step that breaks these into the ops that they stand for.
    is_composite: bool
    # A formula, or 0, or None where the count is unknown.
    flops: Callable[..., int] | int | None


# By id, since hashing an op runs Python code. Each entry keeps its op alive.
_EFFECTS: dict[int, tuple[Effects, Any]] = {}


def effects_of(func: Any) -> Effects:
    entry = _EFFECTS.get(id(func))
    if entry is None:
        entry = _EFFECTS[id(func)] = (_work_out(func), func)
    return entry[0]


def _work_out(func: Any) -> Effects:
    schema = func._schema
    namespace, _, name = schema.name.partition("::")
    builtin = namespace in _NO_ARITHMETIC

    def named(pattern: re.Pattern[str]) -> bool:
        return builtin and pattern.fullmatch(name) is not None

    is_view = builtin and (
        (func.is_view and name != "lift_fresh")
        or torch.Tag.inplace_view in func.tags
        or named(_REBINDS)
        or name == "_unsafe_view"
    )
    reads, writes = [], []
    for position, argument in enumerate(schema.arguments):
        if "Tensor" not in str(argument.type):
            continue
        slot = (position, argument.name)
        if namespace == "c10d" and position == 0 and name.endswith("_"):
            writes.append(slot)
            reads += [slot] if named(_READS_OWN_TARGET) else []
            continue
        if not is_view and argument.alias_info is not None and argument.alias_info.is_write:
            writes.append(slot)
        if not (argument.is_out or (position == 0 and named(_IGNORES_SELF))):
            reads.append(slot)
    counted = builtin and not named(_MULTIPLIES)
    return Effects(
        run=func._op if type(func) is OpOverload else func,
        name=name if namespace == "aten" else f"{namespace}.{name}",
        reads=tuple(reads),
        writes=tuple(writes),
        is_view=is_view,
        is_metadata=named(_METADATA),
        is_batch_norm=named(_BATCH_NORM),
        scales_self=named(_SCALES_SELF),
        is_composite=_is_composite(func),
        flops=flop_registry.get(func._overloadpacket, 0 if counted else None),
    )


def operands(
    slots: tuple[Slot, ...], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> list[Tensor]:
    """Return the tensors in the given arguments."""
    found = []
    for position, keyword in slots:
        argument = args[position] if position < len(args) else kwargs.get(keyword)
        if isinstance(argument, Tensor):
            found.append(argument)
        elif isinstance(argument, list | tuple):
            found += operand_tensors(argument)
    return found


def count_flops(
    formula: Callable[..., int], args: tuple[Any, ...], kwargs: dict[str, Any], result: Any
) -> int | None:
    try:
        # The registered wrapper turns tensors into shapes with a pytree, at ten times the cost.
        on_shapes = getattr(formula, "__wrapped__", None)
        if on_shapes is None or kwargs or not isinstance(result, Tensor):
            return int(formula(*args, **kwargs, out_val=result))
        shapes = [argument.shape if isinstance(argument, Tensor) else argument for argument in args]
        return int(on_shapes(*shapes, out_shape=result.shape))
    except Exception:  # A formula may not cover every layout, and must not fail the model.
        return None


def _is_composite(func: Any) -> bool:
    name = func.name()
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    return (
        torch._C._dispatch_has_kernel(name)
        and has_kernel(name, DispatchKey.CompositeImplicitAutograd)
        and not any(has_kernel(name, key) for key in (DispatchKey.CPU, DispatchKey.CUDA))
    )
