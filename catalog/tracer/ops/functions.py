"""What each torch function is called, and what it does that the dispatcher does not show."""

import inspect
from enum import Enum, auto
from typing import Any, NamedTuple

import torch
from torch import Tensor

from catalog.tracer import _torch


class Kind(Enum):
    """The ways in which a function can be out of the ordinary."""

    # No op at all.
    METADATA = auto()
    # No op either, but it reveals a size, which data may have decided.
    SIZE = auto()
    # Switches gradients on or off.
    GRAD_MODE = auto()
    # Its other tensor arguments lend only shape, dtype or device.
    BORROWS_SHAPE = auto()
    # Copies values out of its arguments without the dispatcher. The method takes only the dtype
    # and device of the tensor that it is called on.
    FROM_DATA = auto()
    FROM_DATA_METHOD = auto()
    # Hands values to Python.
    ESCAPES = auto()
    # Hands values to Python, in memory that can be written.
    SHARES = auto()
    # Hands out an address.
    POINTER = auto()
    # Hands out a storage, mostly to be compared with another.
    STORAGE = auto()
    # `tensor.data = other`.
    ASSIGNS = auto()
    # Run a backward pass, which does or does not fill `.grad`.
    BACKWARD = auto()
    GRAD = auto()
    # `torch.cond`, and the other ops that take functions.
    BRANCHES = auto()
    HIGHER_ORDER = auto()


def _members(names: str) -> list[Any]:
    """Return what a mode is handed for each of these methods, properties and functions."""
    found = []
    for name in names.split():
        member: Any = getattr(Tensor, name, None)
        if member is not None:
            found.append(member.__get__ if hasattr(member, "__set__") else member)
        if inspect.isroutine(function := vars(torch).get(name)):
            found.append(function)
    return found


_BY_KIND = {
    Kind.METADATA: _members(
        "dim ndim ndimension dtype device layout stride requires_grad grad _grad grad_fn _grad_fn "
        "is_leaf _base _version is_floating_point is_complex is_contiguous is_cuda is_cpu is_meta "
        "is_nested is_sparse element_size storage_offset __repr__ __hash__ requires_grad_ detach_ "
        "share_memory_ rename_ register_hook retain_grad _backward_hooks"
    ),
    Kind.SIZE: _members("shape size numel nelement __len__ nbytes"),
    Kind.GRAD_MODE: [_torch.set_grad_enabled],
    Kind.BORROWS_SHAPE: _members(
        "to broadcast_tensors meshgrid expand_as reshape_as resize_as resize_as_ type_as view_as "
        "empty_like full_like ones_like rand_like randint_like randn_like zeros_like new_empty "
        "new_empty_strided new_full new_ones new_zeros _shape_as_tensor"
    ),
    Kind.FROM_DATA: _members("tensor as_tensor asarray __deepcopy__"),
    Kind.FROM_DATA_METHOD: _members("new new_tensor"),
    Kind.ESCAPES: _members(
        "item tolist __bool__ __int__ __float__ __complex__ __index__ __format__ __reduce_ex__ "
        "apply_ map_ map2_"
    ),
    Kind.SHARES: [
        *_members("numpy __array__ __dlpack__ __cuda_array_interface__"),
        _torch.to_dlpack,
    ],
    Kind.POINTER: _members("data_ptr const_data_ptr"),
    Kind.STORAGE: _members("untyped_storage storage"),
    Kind.ASSIGNS: [Tensor.data.__set__],  # type: ignore[attr-defined]
    Kind.BACKWARD: [Tensor.backward, torch.autograd.backward],
    Kind.GRAD: [torch.autograd.grad],
    Kind.BRANCHES: [torch.ops.higher_order.cond],
}
_KINDS = {function: kind for kind, functions in _BY_KIND.items() for function in functions}

# These take a size or a slice's bound from an integer tensor, if they are given one.
_TAKE_SIZES = frozenset(
    _members(
        "__getitem__ narrow arange randperm linspace zeros ones empty rand randn new_zeros "
        "new_ones new_empty topk split view reshape repeat expand"
    )
)
# These tell Python one dimension's size: the first, unless they are given another.
_REVEAL_A_SIZE = frozenset(_members("__len__ unbind"))

_OPERATORS = "add sub mul div truediv floordiv mod pow and or xor lshift rshift"
_IN_PLACE_OPERATORS = {f"__i{name}__": f"{name}_" for name in _OPERATORS.split()}


class Function(NamedTuple):
    # As the graph shows it.
    name: str
    kind: Kind | None
    writes_self: bool
    takes_sizes: bool
    reveals_a_size: bool


FUNCTIONS: dict[Any, Function] = {}


def describe(func: Any) -> Function:
    """Return what is known of a function, and remember it in FUNCTIONS."""
    kind = _KINDS.get(func)
    descriptor = getattr(func, "__self__", None)
    if inspect.isdatadescriptor(descriptor):
        name = getattr(descriptor, "fget", descriptor).__name__.strip("_")  # type: ignore[union-attr]
        if func == getattr(descriptor, "__set__", None):
            # Autograd sets attributes while it holds a view's lock, so a look would hang.
            name, kind = f"set_{name}", kind or Kind.METADATA
    else:
        name = getattr(getattr(func, "overloadpacket", func), "__name__", type(func).__name__)
        if name.startswith("__"):
            name = _IN_PLACE_OPERATORS.get(name) or name.strip("_")
    if isinstance(func, _torch.HigherOrderOperator):
        kind = kind or Kind.HIGHER_ORDER
    function = Function(name, kind, _writes_self(name), func in _TAKE_SIZES, func in _REVEAL_A_SIZE)
    FUNCTIONS[func] = function
    return function


def overloads_of(packet: Any) -> list[Any]:
    """Return an op's overloads in the dispatcher. `packet` may be None."""
    if not isinstance(packet, _torch.OpOverloadPacket):
        return []
    overloads = (getattr(packet, name) for name in packet.overloads())
    return [op for op in overloads if _torch.is_dispatched(op)]


def _writes_self(name: str) -> bool:
    for op in overloads_of(getattr(torch.ops.aten, name, None)):
        for first in _torch.schema_of(op).arguments[:1]:
            if first.alias_info is not None and first.alias_info.is_write and not first.is_out:
                return True
    return False
