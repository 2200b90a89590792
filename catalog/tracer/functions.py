"""What each torch function is called, and what it does that the dispatcher does not show."""

from enum import Enum, auto
from typing import Any, NamedTuple

from torch._ops import HigherOrderOperator


class Kind(Enum):
    """The ways in which a function can be out of the ordinary."""

    # No op at all.
    METADATA = auto()
    # Switches gradients on or off, which is no op either.
    GRAD_MODE = auto()
    # Its other tensor arguments lend only shape, dtype or device.
    BORROWS_SHAPE = auto()
    # Reads its arguments without the dispatcher.
    READS_UNSEEN = auto()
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
    # Runs a backward pass.
    DIFFERENTIATES = auto()
    # `torch.cond`, and the other ops that take functions.
    BRANCHES = auto()
    HIGHER_ORDER = auto()


_NAMES = {
    Kind.METADATA: "shape dim size numel ndim ndimension nelement dtype device layout stride len "
    "requires_grad grad grad_fn is_leaf base version is_floating_point is_complex is_contiguous "
    "is_cuda is_cpu is_meta is_nested is_sparse element_size storage_offset repr hash "
    "requires_grad_ detach_ share_memory_ rename_ "
    "register_hook retain_grad backward_hooks",
    Kind.GRAD_MODE: "set_grad_enabled",
    Kind.READS_UNSEEN: "tensor as_tensor asarray new new_tensor deepcopy",
    Kind.ESCAPES: "item tolist bool int float complex index format reduce_ex apply_ map_ map2_",
    Kind.SHARES: "numpy array dlpack to_dlpack cuda_array_interface",
    Kind.POINTER: "data_ptr const_data_ptr",
    Kind.STORAGE: "untyped_storage storage",
    Kind.ASSIGNS: "set_data",
    Kind.DIFFERENTIATES: "backward",
}
_KINDS = {name: kind for kind, names in _NAMES.items() for name in names.split()}
# These are casts as methods, and conversions to Python as dunders.
_CASTS = {"bool", "int", "float", "complex", "index"}
_OPERATORS = "add sub mul div truediv floordiv mod pow and or xor lshift rshift"
_IN_PLACE_OPERATORS = {f"__i{name}__": f"{name}_" for name in _OPERATORS.split()}


class Function(NamedTuple):
    name: str
    kind: Kind | None


FUNCTIONS: dict[Any, Function] = {}


def describe(func: Any) -> Function:
    written = getattr(getattr(func, "_overloadpacket", func), "__name__", type(func).__name__)
    if written in ("__get__", "__set__"):
        descriptor = func.__self__
        attribute = getattr(descriptor, "fget", descriptor).__name__.strip("_")
        name = attribute if written == "__get__" else f"set_{attribute}"
    elif written.startswith("__"):
        name = _IN_PLACE_OPERATORS.get(written) or written.strip("_")
    else:
        name = written
    kind = _KINDS.get(name.lstrip("_"))
    if isinstance(func, HigherOrderOperator):
        kind = Kind.BRANCHES if name == "cond" else Kind.HIGHER_ORDER
    elif hasattr(func, "_schema") or hasattr(func, "_qualified_op_name") or written in _CASTS:
        kind = None
    elif written == "grad":
        kind = None  # torch.autograd.grad, and not the attribute.
    elif kind is None and written == "__set__":
        # Autograd sets attributes while it holds a view's lock, which looking at the view takes.
        kind = Kind.METADATA
    elif kind is None and _borrows_shape(name):
        kind = Kind.BORROWS_SHAPE
    function = FUNCTIONS[func] = Function(name, kind)
    return function


def _borrows_shape(name: str) -> bool:
    return (
        name in ("to", "broadcast_tensors", "meshgrid")
        or name.startswith("new_")
        or name.endswith(("_as", "_as_", "_like"))
    )
