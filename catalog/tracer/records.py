"""What is recorded while a model runs. `assemble` turns it into a document."""

from __future__ import annotations

from itertools import count
from types import CodeType
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, is_grad_enabled, nn

from catalog.tracer._torch import is_forward_ad_enabled, vmap_levels

# Where a strided tensor's elements lie in its storage: shape, strides, offset and element size.
Geometry = tuple[tuple[int, ...], tuple[int, ...], int, int]

_SERIALS = count()
_NO_VERSIONS: frozenset[int] = frozenset()


class CallRecord:
    """One run of a module's forward."""

    has_children = False
    last_op: OpRecord | None = None
    # Its plain arguments, by position or keyword.
    arguments: dict[int | str, Any] | None = None

    def __init__(
        self, module: nn.Module, parent: CallRecord | None, position: int, keeps: bool
    ) -> None:
        self.module = module
        self.parent = parent
        # How many ops its thread had run when it began.
        self.position = position
        # Whether `keep=` asks for the data of its tensors.
        self.keeps = keeps
        # Values with their paths: in each argument, by position or keyword, and in its result.
        self.inputs: list[tuple[int | str, list[tuple[str, Value]]]] = []
        self.outputs: list[tuple[str, Value]] = []
        # For a layer, all that it returned, including what lies inside objects.
        self.returned: list[Value] = []


class Arguments(NamedTuple):
    """An op's arguments other than tensors, as JSON values. Equal calls share one of these."""

    written: dict[str, Any]
    complete: dict[str, Any]
    # Positions among the op's inputs in the order of its signature, where keywords changed that.
    input_order: list[int] | None = None
    subscript: list[Any] | None = None


class OpRecord:
    """One op."""

    arguments = Arguments({}, {})
    flops: int | None = 0
    only_views = True
    differentiates = False
    escapes = False
    # The numbers that it handed to Python.
    escaped_numbers: tuple[float, ...] = ()
    # The code that called it, noted only once some number has escaped.
    caller: CodeType | None = None
    # The values that decided the size of its results, as a mask does.
    sized_by: frozenset[Value] = frozenset()

    def __init__(self, name: str, call: CallRecord, source: str | None) -> None:
        self.name = name
        self.call = call
        self.source = source
        self.inputs: list[Value] = []
        self.outputs: list[Value] = []
        self.reads: set[Value] = set()
        self.written: list[Value] = []
        self.aten: list[str] = []
        self.grad_enabled = is_grad_enabled()
        # A custom autograd function's forward is the one place, inference aside, with this off.
        self.in_custom_function = not is_forward_ad_enabled()
        self.vmap_levels = vmap_levels()


class Value:
    """One value, and where in memory it lies. It holds no tensor, unless the user keeps it."""

    __slots__ = (
        "alias_of",
        "dtype",
        "geometry",
        "inner_values",
        "kept",
        "op",
        "serial",
        "shape",
        "storage",
        "version",
        "view_base",
        "write_versions",
    )

    def __init__(self, tensor: Tensor, op: OpRecord | None, storage: StorageState) -> None:
        # The op that made it. None for an input, a weight or a constant.
        self.op = op
        self.serial = next(_SERIALS)
        self.shape = _nested_shape(tensor) if tensor.is_nested else tensor.shape
        self.dtype = tensor.dtype
        self.storage = storage
        # The storage's version when this was made. Readers also depend on later writes.
        self.version = storage.version
        # Set where this has no elements of its own: those that no write touched are that value's.
        self.alias_of: Value | None = None
        # A view across the results of several writes notes their versions and what it is a view
        # of, so that a reader of one part does not come to depend on all.
        self.write_versions: frozenset[int] = _NO_VERSIONS
        self.view_base: Value | None = None
        # For a subclass that was wrapped around other tensors, with no op, the values in those.
        self.inner_values: tuple[Value, ...] = ()
        self.geometry: Geometry | None = None
        self.kept: Tensor | None = None


class StorageState:
    """One storage. Each write raises its version, and version 0 is what it held at first."""

    __slots__ = (
        "last_writers",
        "origin",
        "ref",
        "tracks_writes",
        "unit",
        "version",
        "views",
        "watch",
        "writes",
    )

    # The first value that lay in it.
    origin: Value

    def __init__(self, ref: Any) -> None:
        self.ref = ref  # A weak reference to torch's storage.
        self.version = 0
        self.writes: dict[int, Value] = {}
        self.views: list[Value] = []
        self.watch: WriteWatch | None = None
        self.tracks_writes = True
        # The version that last wrote each `unit` bytes. None while the latest covers everything.
        self.last_writers: NDArray[np.int32] | None = None
        self.unit = 0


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
