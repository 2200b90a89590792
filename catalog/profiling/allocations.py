"""Notes when each block of memory is made and when it is freed."""

import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tag, Tensor

from catalog.graph.profiles.document import Part
from catalog.profiling import _torch
from catalog.profiling.fakes import FakeKernels
from catalog.profiling.places import OpMatcher, OpTable, Place
from catalog.tracer._torch import ThreadDispatchMode
from catalog.tracer.containers import operand_tensors

_ROOT = Place(0, None)


@dataclass(slots=True)
class Block:
    bytes: int
    part: Part
    place: Place = _ROOT
    kernel: str = ""
    backward: bool = False
    # The position of the first block that it does not live to see.
    freed: int | None = None


class AllocationMode(ThreadDispatchMode):
    """Follows the storages on one device. Kernels' own scratch memory is out of its sight."""

    supports_higher_order_operators = True

    def __init__(self, device: torch.device, table: OpTable, fakes: FakeKernels | None) -> None:
        self.blocks = [Block(0, "weights"), Block(0, "inputs")]
        # Whether a size came from the values in a tensor, as a count of boxes does.
        self.is_value_dependent = False
        self.has_packed_weights = False
        self._device = device
        self._fakes = fakes
        self._matcher = OpMatcher(table)
        self._module = 0
        self._place = _ROOT
        self._in_backward = False
        self._nodes: dict[int, Place] = {}
        self._live: dict[int, tuple[Block, weakref.ref[torch.UntypedStorage]]] = {}
        # What was there before the run. It is counted at the end, if it is still there.
        self._held: weakref.WeakKeyDictionary[Any, Block] = weakref.WeakKeyDictionary()

    def hold(self, tensors: Iterable[Tensor], part: Part) -> None:
        for storage in self._storages(tensors):
            if id(storage) not in self._live:
                self._held.setdefault(storage, self.blocks[part == "inputs"])

    @contextmanager
    def in_module(self, position: int) -> Iterator[None]:
        outer, self._module = self._module, position
        try:
            yield
        finally:
            self._module = outer

    def begin_backward(self) -> None:
        """Whatever the forward pass has left behind is saved for the backward pass."""
        self._in_backward = True
        for block, _ in self._live.values():
            block.part = "saved_activations"

    def mark(self, tensors: Iterable[Tensor], part: Part) -> None:
        for storage in self._storages(tensors):
            if id(storage) in self._live:
                self._live[id(storage)][0].part = part

    def finish(self) -> list[Block]:
        for storage, block in self._held.items():
            block.bytes += storage.nbytes()
        self._live.clear()
        return self.blocks

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        kernel = _torch.kernel_name(func)
        if kernel == "prim::device" and _torch.is_fake(args[0]):
            return _torch.device_of(args[0])
        if kernel.startswith("prim::"):
            return func(*args, **kwargs)
        operands = operand_tensors((*args, *kwargs.values()))
        if kernel != "aten::lift_fresh":  # This one is handed what `torch.tensor` has just made.
            self.hold(operands, "weights")
        self.has_packed_weights |= kernel.startswith("quantized::")
        self._locate(kernel)
        if self._fakes is not None:
            result = self._fakes.run(func, args, kwargs, operands)
        else:
            result = func(*args, **kwargs)
            self._inspect(func, operands, result)
        for storage in self._storages(operand_tensors([result])):
            self._allocate(storage, kernel)
        return result

    def _locate(self, kernel: str) -> None:
        node = _torch.running_node() if self._in_backward else None
        if node is None or self._module:  # The second is a checkpoint that runs forward again.
            op = None if self._in_backward else self._matcher.match(self._module, kernel)
            self._place = Place(self._module, op)
            self._nodes.setdefault(_torch.newest_node(), self._place)
        else:
            self._place = self._nodes.get(node, self._place)

    def _inspect(self, func: Any, operands: list[Tensor], result: Any) -> None:
        tags = getattr(func, "tags", ())
        if func is torch.ops.aten.index.Tensor:
            self.is_value_dependent |= any(t.dtype is torch.bool for t in operands[1:])
        elif Tag.dynamic_output_shape in tags:
            self.is_value_dependent = True
        elif Tag.data_dependent_output in tags:
            self.is_value_dependent |= type(result) is int

    def _allocate(self, storage: torch.UntypedStorage, kernel: str) -> None:
        key = id(storage)
        if key in self._live:
            block = self._live[key][0]
            block.bytes = max(block.bytes, storage.nbytes())  # An `out=` was resized.
        elif storage not in self._held:
            block = Block(storage.nbytes(), "temporaries", self._place, kernel, self._in_backward)
            self.blocks.append(block)
            self._live[key] = (block, weakref.ref(storage, lambda _: self._free(key)))

    def _free(self, key: int) -> None:
        self._live.pop(key)[0].freed = len(self.blocks)

    def _storages(self, tensors: Iterable[Tensor]) -> Iterator[torch.UntypedStorage]:
        for tensor in tensors:
            if self._device.type == "cpu" or _torch.device_of(tensor) == self._device:
                yield from _torch.storages(tensor)
