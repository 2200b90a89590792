"""What the observers note while a model runs. `assemble` turns it into a document."""

from __future__ import annotations

from itertools import count
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from torch._C import _is_fwd_grad_enabled

if TYPE_CHECKING:
    from torch import Tensor, nn

    from catalog.tracer.memory import Geometry, Memory

_SERIALS = count()


class Call:
    """One run of a module's forward."""

    __slots__ = ("has_children", "keeps", "last_step", "module", "parent", "position", "returned")

    def __init__(self, module: nn.Module, parent: Call | None, position: int, keeps: bool) -> None:
        self.module = module
        self.parent = parent
        # How many steps its thread had taken when it began.
        self.position = position
        self.keeps = keeps
        self.has_children = False
        self.last_step: Step | None = None
        self.returned: list[Value] = []


class Step:
    """One op."""

    __slots__ = (
        "arguments",
        "aten",
        "call",
        "flops",
        "in_function",
        "inputs",
        "name",
        "only_views",
        "outputs",
        "reads",
        "source",
        "written",
    )

    def __init__(self, name: str, call: Call, source: str | None) -> None:
        self.name = name
        self.call = call
        self.source = source
        self.inputs: list[Value] = []
        self.outputs: list[Value] = []
        self.reads: set[Value] = set()
        self.written: list[Value] = []
        self.arguments: dict[str, Any] = {}
        self.aten: list[str] = []
        self.flops: int | None = 0
        self.only_views = True
        # A custom autograd function's forward is the one place, inference aside, with this off.
        self.in_function = not _is_fwd_grad_enabled()


class Value:
    """One value, and where in memory it lies. It holds no tensor, unless the user keeps it."""

    __slots__ = (
        "anchor",
        "clock",
        "dtype",
        "geometry",
        "kept",
        "memory",
        "parts",
        "pieces",
        "serial",
        "shape",
        "step",
        "under",
    )

    def __init__(self, tensor: Tensor, step: Step | None, memory: Memory) -> None:
        self.step = step
        self.serial = next(_SERIALS)
        self.shape = _nested_shape(tensor) if tensor.is_nested else tensor.shape
        self.dtype = tensor.dtype
        self.memory = memory
        # How many writes its memory had taken when it was made. Later ones show through it.
        self.clock = memory.clock
        # Set where this is only a name, and its unwritten elements belong to another value.
        self.anchor: Value | None = None
        # A view across the results of several writes notes which those are, and what it is a view
        # of, so that a reader of one part does not come to depend on all.
        self.pieces: frozenset[int] = frozenset()
        self.under: Value | None = None
        # For a subclass that was wrapped around other tensors, with no op, the values in those.
        self.parts: tuple[Value, ...] = ()
        self.geometry: Geometry | None = None
        self.kept: Tensor | None = None


class Leak(NamedTuple):
    """A place where the trace may have lost a value. `blind_spots` decides whether it matters."""

    kind: Literal["escape", "pointer", "untracked_write", "unseen_call"]
    call: Call
    source: str | None
    detail: str
    values: frozenset[Value] = frozenset()


def _nested_shape(tensor: Tensor) -> tuple[int | None, ...]:
    def size(dim: int) -> int | None:
        try:
            length = tensor.size(dim)
        except RuntimeError:
            return None
        return length if isinstance(length, int) else None

    return tuple(size(dim) for dim in range(tensor.dim()))
