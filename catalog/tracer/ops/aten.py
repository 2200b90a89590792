"""What each dispatcher op does to its operands: read from its schema, corrected by tables."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import torch
from torch import Tag, Tensor

from catalog.tracer import _torch
from catalog.tracer.containers import Args, Kwargs, operand_tensors
from catalog.tracer.ops.flops import Formula, formula_for
from catalog.tracer.ops.free import qualified

# An argument's position and keyword.
Slot = tuple[int, str]

# Autograd adds this op as it saves tensors.
DETACH = "detach"
# The op that converts a dtype, as autocast does.
CAST = "_to_copy"
# The op that reads one element as a number.
ITEM = "_local_scalar_dense"
# Torch keeps these for validation, as in its distributions: they decide only whether to raise.
CHECKS = frozenset({"_is_all_true", "_is_any_true"})
# Their results are uninitialised memory.
BLANKS = frozenset(
    {"empty", "empty_like", "empty_permuted", "empty_strided", "new_empty", "new_empty_strided"}
)
NEED_TIDYING = BLANKS | {DETACH, CAST}


class Quirk(Enum):
    """What the recorder must know of an op, beyond its reads and writes."""

    # Only asks about a tensor.
    METADATA = auto()
    # Changes which memory a tensor object shows, and not what is in it.
    REBINDS = auto()
    # Adds `beta` times its first argument, and never reads that when beta is 0.
    SCALES_SELF = auto()
    # Updates running statistics, although its schema does not say so.
    BATCH_NORM = auto()
    # Its result can reach elements outside its operand.
    AS_STRIDED = auto()
    # Announces a tensor that was built from Python data.
    LIFTS = auto()


_BY_QUIRK = {
    Quirk.METADATA: qualified(
        aten="size stride numel storage_offset is_contiguous sym_size sym_stride sym_numel dim "
        "sym_storage_offset sym_is_contiguous is_same_size is_strides_like_format is_pinned "
        "is_non_overlapping_and_dense is_set_to is_coalesced sparse_dim dense_dim _nnz q_scale "
        "q_zero_point qscheme record_stream _has_same_storage_numel _fused_sdp_choice "
        "_use_cudnn_ctc_loss",
        prim="device layout",
        profiler="_record_function_enter _record_function_enter_new _record_function_exit",
    ),
    Quirk.REBINDS: qualified(aten="set_ resize_ resize_as_"),
    Quirk.SCALES_SELF: qualified(
        aten="addmm addmm_ addbmm addbmm_ baddbmm baddbmm_ addmv addmv_ addr addr_"
    ),
    Quirk.BATCH_NORM: qualified(aten="native_batch_norm cudnn_batch_norm miopen_batch_norm"),
    Quirk.AS_STRIDED: qualified(aten="as_strided"),
    Quirk.LIFTS: qualified(aten="lift_fresh"),
}
_QUIRKS = {name: quirk for quirk, names in _BY_QUIRK.items() for name in names}

# These take only shape, dtype or device from their first argument, or overwrite it unread.
_IGNORES_SELF = qualified(
    aten="empty_like full_like ones_like rand_like randint_like randn_like zeros_like new_empty "
    "new_empty_strided new_full new_ones new_zeros _new_zeros_with_same_feature_meta lift_fresh "
    "copy copy_ fill fill_ zero zero_ _foreach_copy _foreach_copy_ _foreach_zero _foreach_zero_ "
    "uniform_ normal_ bernoulli_ random_ exponential_ geometric_ cauchy_ log_normal_"
)
# What these tell Python does not depend on the values of their first argument.
MEASURES_SELF = frozenset({"_nested_tensor_from_mask_left_aligned"})
_UNDECLARED_VIEWS = qualified(aten="_unsafe_view")
# Collectives write their first argument, which their schemas do not say. Only some read it too.
_UPDATES_TARGET = qualified(c10d="allreduce_ allreduce_coalesced_ reduce_ broadcast_")
_OVERWRITES_TARGET = qualified(
    c10d="_allgather_base_ _reduce_scatter_base_ allgather_ allgather_coalesced_ alltoall_ "
    "allgather_into_tensor_coalesced_ alltoall_base_ gather_ gather_into_tensor_ recv_ scatter_ "
    "recv_any_source_ reduce_scatter_ reduce_scatter_tensor_coalesced_"
)
# The argument whose values decide the size of the result. For other ops with torch's tag, all do.
_SIZED_BY_MASK = {"aten::index": (1, "indices"), "aten::masked_select": (1, "mask")}
_UNTAGGED_DYNAMIC = qualified(torchvision="nms")


@dataclass(frozen=True, slots=True)
class Effects:
    run: Callable[..., Any]
    name: str
    reads: tuple[Slot, ...]
    writes: tuple[Slot, ...]
    quirk: Quirk | None
    is_view: bool
    # Inference mode skips the step that breaks these into the ops that they stand for.
    is_composite: bool
    is_random: bool
    # The arguments whose values decide the size of its result, and whether only masks among them.
    sized_by: tuple[Slot, ...]
    sized_by_masks: bool
    # Whether it has no quirk, draws no numbers, and its result's size does not depend on data.
    is_plain: bool
    # A formula, or 0 for an op that is known to be free, or None where the count is unknown.
    flops: Formula | int | None


# By id, since hashing an op runs Python code. Each entry keeps its op alive.
_EFFECTS: dict[int, tuple[Effects, Any]] = {}


def effects_of(op: Any) -> Effects:
    entry = _EFFECTS.get(id(op))
    if entry is None:
        entry = _EFFECTS[id(op)] = (_read_schema(op), op)
    return entry[0]


def operands(slots: tuple[Slot, ...], args: Args, kwargs: Kwargs) -> list[Tensor]:
    """Return the tensors in the given arguments."""
    found = []
    for position, keyword in slots:
        argument = args[position] if position < len(args) else kwargs.get(keyword)
        if isinstance(argument, Tensor):
            found.append(argument)
        elif isinstance(argument, (list, tuple)):
            found += operand_tensors(argument)
    return found


def sizing_operands(effects: Effects, args: Args, kwargs: Kwargs) -> list[Tensor]:
    """Return the operands whose values decide the size of this call's result."""
    found = operands(effects.sized_by, args, kwargs)
    if effects.sized_by_masks:
        return [tensor for tensor in found if tensor.dtype in (torch.bool, torch.uint8)]
    return found


def _read_schema(op: Any) -> Effects:
    schema = _torch.schema_of(op)
    name = schema.name
    quirk = Quirk.REBINDS if Tag.inplace_view in op.tags else _QUIRKS.get(name)
    # A custom op may declare an alias and still compute.
    is_declared_view = op.is_view and op.namespace in ("aten", "prims") and quirk is not Quirk.LIFTS
    is_view = is_declared_view or quirk is Quirk.REBINDS or name in _UNDECLARED_VIEWS
    reads, writes = [], []
    for position, argument in enumerate(schema.arguments):
        if "Tensor" not in str(argument.type):
            continue
        slot = (position, argument.name)
        is_target = position == 0 and (name in _UPDATES_TARGET or name in _OVERWRITES_TARGET)
        is_declared_write = argument.alias_info is not None and argument.alias_info.is_write
        if is_target or (is_declared_write and not is_view):
            writes.append(slot)
        is_unread = position == 0 and (name in _IGNORES_SELF or name in _OVERWRITES_TARGET)
        if not (argument.is_out or is_unread):
            reads.append(slot)
    is_dynamic = Tag.dynamic_output_shape in op.tags or name in _UNTAGGED_DYNAMIC
    mask = _SIZED_BY_MASK.get(name)
    is_random = Tag.nondeterministic_seeded in op.tags
    return Effects(
        run=_torch.kernel_of(op),
        name=name.removeprefix("aten::").replace("::", "."),
        reads=tuple(reads),
        writes=tuple(writes),
        quirk=quirk,
        is_view=is_view,
        is_composite=_torch.is_composite(op),
        is_random=is_random,
        sized_by=(mask,) if mask else tuple(reads) if is_dynamic else (),
        sized_by_masks=mask is not None,
        is_plain=not (quirk or is_random or mask or is_dynamic),
        flops=0 if is_view else formula_for(op),
    )
