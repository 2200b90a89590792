"""What is recorded while a model runs. `assemble` turns it into a document.

A trace's time goes mostly with the number of objects that it keeps. So records are structs, which
are quick to make, and they hold few containers.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count
from types import CodeType
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray
from torch import Tensor, is_grad_enabled, nn

from catalog.tracer._torch import is_forward_ad_enabled, vmap_levels

# Where a strided tensor's elements lie in its storage: shape, strides, offset and element size.
Geometry = tuple[tuple[int, ...], tuple[int, ...], int, int]


class _Record(Struct, eq=False):
    def __repr__(self) -> str:
        return object.__repr__(self)  # Its fields lead to every other record.


class CallRecord(_Record):
    """One run of a module's forward."""

    module: nn.Module
    parent: CallRecord | None
    # How many ops its thread had run when it began.
    position: int
    # Whether `keep=` asks for the data of its tensors.
    keeps: bool
    has_children: bool = False
    last_op: OpRecord | None = None
    # Its plain arguments, by position or keyword.
    arguments: dict[int | str, Any] | None = None
    # Each value in its arguments: the argument's position or keyword, and the path within that.
    inputs: list[tuple[int | str, str, Value]] = []
    # Each value in its result, with its path.
    outputs: Sequence[tuple[str, Value]] = ()
    # For a layer, all that it returned, including what lies inside objects.
    returned: list[Value] = []


class Arguments(NamedTuple):
    """An op's arguments other than tensors, as JSON values. Equal calls share one of these."""

    written: dict[str, Any]
    complete: dict[str, Any]
    # Positions among the op's inputs in the order of its signature, where keywords changed that.
    input_order: list[int] | None = None
    subscript: list[Any] | None = None


class OpRecord(_Record):
    """One op."""

    name: str
    call: CallRecord
    source: str | None
    arguments: Arguments = Arguments({}, {})
    inputs: list[Value] = []
    outputs: list[Value] = []
    reads: set[Value] = set()
    written: tuple[Value, ...] = ()
    aten: list[str] = []
    flops: int | None = 0
    only_views: bool = True
    differentiates: bool = False
    escapes: bool = False
    # The numbers that it handed to Python.
    escaped_numbers: tuple[float, ...] = ()
    # The code that called it, noted only once some number has escaped.
    caller: CodeType | None = None
    # The values that decided the size of its results, as a mask does.
    sized_by: frozenset[Value] = frozenset()
    grad_enabled: bool = field(default_factory=is_grad_enabled)
    forward_ad_enabled: bool = field(default_factory=is_forward_ad_enabled)
    vmap_levels: int = field(default_factory=vmap_levels)

    @property
    def in_custom_function(self) -> bool:
        """A custom autograd function is the one place, inference aside, with forward AD off."""
        return not self.forward_ad_enabled


class Value(_Record):
    """One value, and where in memory it lies. It holds no tensor, unless the user keeps it."""

    # The op that made it. None for an input, a weight or a constant.
    op: OpRecord | None
    shape: tuple[Any, ...]
    dtype: Any
    storage: StorageState
    # The storage's version when this was made. Readers also depend on later writes.
    version: int
    serial: int = field(default_factory=count().__next__)
    # Set where this has no elements of its own: those that no write touched are that value's.
    alias_of: Value | None = None
    # A view across the results of several writes notes their versions and what it is a view
    # of, so that a reader of one part does not come to depend on all.
    write_versions: frozenset[int] = frozenset()
    view_base: Value | None = None
    # For a subclass that was wrapped around other tensors, with no op, the values in those.
    inner_values: tuple[Value, ...] = ()
    geometry: Geometry | None = None
    # For a view, the view of the same storage that was made before it.
    earlier_view: Value | None = None
    kept: Tensor | None = None


def new_value(tensor: Tensor, op: OpRecord | None, storage: StorageState) -> Value:
    shape = _nested_shape(tensor) if tensor.is_nested else tensor.shape
    return Value(op, shape, tensor.dtype, storage, storage.version)


class StorageState(_Record):
    """One storage. Each write raises its version, and version 0 is what it held at first."""

    # The first value that lay in it, which is set as soon as that is made.
    origin: Value = None  # type: ignore[assignment]
    version: int = 0
    # The value that each version wrote.
    writes: dict[int, Value] = {}
    last_view: Value | None = None
    watch: WriteWatch | None = None
    tracks_writes: bool = True
    # The version that last wrote each `unit` bytes. None while the latest covers everything.
    last_writers: NDArray[np.int32] | None = None
    unit: int = 0


class BlindSpotCandidate(NamedTuple):
    """A place where the trace may have lost a value. `assemble` decides whether it matters."""

    kind: Literal["escape", "pointer", "size", "untracked_write", "unseen_call"]
    call: CallRecord
    source: str | None
    detail: str
    values: frozenset[Value] = frozenset()
    # For a size, the value that has it.
    measured: Value | None = None


class WriteWatch(Protocol):
    """Finds writes to a storage that bypass the dispatcher."""

    # What to report if the bytes change.
    candidate: BlindSpotCandidate
    # Whether an op's write would wipe out the evidence, so that it must be looked for first.
    checks_writes: bool

    def changed(self, tensor: Tensor, storage: StorageState) -> bool: ...

    def accept_write(self, tensor: Tensor) -> None: ...


class OutputRecord(NamedTuple):
    """A tensor that the model gave out, as it was at that moment."""

    name: str
    value: Value
    sources: list[Value]
    # The autograd node at which its gradient enters the backward graph.
    node: Any


class UnwatchedCall(NamedTuple):
    """The first op that ran inside a module which is no part of the model."""

    module: nn.Module
    call: CallRecord
    source: str | None
    # Its own weights at that moment.
    weights: list[tuple[Tensor, Value]]


def _nested_shape(tensor: Tensor) -> tuple[int | None, ...]:
    def size(dim: int) -> int | None:
        try:
            length = tensor.size(dim)
        except RuntimeError:
            return None
        return length if isinstance(length, int) else None

    return tuple(size(dim) for dim in range(tensor.dim()))
