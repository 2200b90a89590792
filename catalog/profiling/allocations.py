"""Notes when each block of memory is made, by which op of the graph, and when it is freed."""

import sys
import threading
import weakref
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tag, Tensor

from catalog.graph.document import Document
from catalog.graph.profiles.document import Part
from catalog.profiling import _torch
from catalog.profiling.devices import GpuKernels, Scratch, ScratchTable
from catalog.tracer._torch import DisableTorchFunction, OpOverload, ThreadDispatchMode
from catalog.tracer.containers import operand_tensors
from catalog.tracer.ops.aten import effects_of
from catalog.tracer.weightless.kernels import Blank, Kernels, has_subclass

# The fast path of `nn.Transformer`'s layers. On the CPU it holds whole score matrices.
_FUSED_LAYERS = {"aten::_transformer_encoder_layer_fwd", "aten::_native_multi_head_attention"}
# These keep a workspace for the backward pass, and their meta kernels give it no size.
_UNSIZED = {"aten::mkldnn_rnn_layer", "aten::_cudnn_rnn", "aten::miopen_rnn"}
_LINEAR = {"aten::mm", "aten::bmm", "aten::add"}


class OpLocation(NamedTuple):
    """Positions in the graph's modules and ops."""

    module: int
    op: int | None


_ROOT = OpLocation(0, None)
# For each module and kernel, the op that ran it the first time, the second, and so on.
OpTable = dict[tuple[int, str], list[int]]


def op_table(document: Document) -> OpTable:
    positions = {module.path: at for at, module in enumerate(document.modules)}
    table: OpTable = defaultdict(list)
    for index, op in enumerate(document.ops):
        for name in op.aten:
            kernel = name.replace(".", "::") if "." in name else f"aten::{name}"
            table[positions[op.module], kernel].append(index)
    return table


class OpMatcher:
    """Follows one run. A kernel that the graph lacks, such as dropout's in eval mode, has no op."""

    def __init__(self, table: OpTable) -> None:
        self._table = table
        self._seen: Counter[tuple[int, str]] = Counter()

    def match(self, module: int, kernel: str) -> int | None:
        key = (module, kernel)
        ops, count = self._table.get(key, ()), self._seen.get(key, 0)
        self._seen[key] = count + 1
        return ops[count] if count < len(ops) else None


@dataclass(slots=True)
class Block:
    bytes: int
    part: Part
    location: OpLocation = _ROOT
    kernel: str = ""
    backward: bool = False
    # Index of the first block made after this one was freed.
    freed: int | None = None


class TooManyOps(BaseException):
    """Ends a run that is over its budget. It is no Exception, so that a model cannot catch it."""


class _Thread(threading.local):
    module = 0


class AllocationMode(ThreadDispatchMode):
    """Follows the storages on one device.

    With `kernels`, it runs the ops without weights.
    """

    supports_higher_order_operators = True

    def __init__(
        self,
        device: torch.device,
        table: OpTable,
        kernels: Kernels | None,
        scratch: ScratchTable,
        *,
        as_on_gpu: bool,
        max_ops: float,
    ) -> None:
        self.ops = 0
        # Whether a size came from the values in a tensor, as a count of boxes does.
        self.is_value_dependent = False
        self.has_packed_weights = False
        self._device = device
        self._kernels = kernels
        self._only_blanks = kernels and (kernels.blank,)
        self._scratch = scratch
        self._as_on_gpu = as_on_gpu
        self._max_ops = max_ops
        self._matcher = OpMatcher(table)
        self._thread = _Thread()
        self._location = _ROOT
        self._in_backward = False
        self._last_product: object = None
        self._nodes: dict[int, OpLocation] = {}
        # What was there before the run, and what the run made.
        self._held: list[Block] = []
        self._made: list[Block] = []
        self._live: dict[int, tuple[Block, weakref.ref[torch.UntypedStorage]]] = {}

    @contextmanager
    def following(self) -> Iterator[None]:
        """Follow this thread, and any other from its first op on a blank or call of a module."""
        blank = self._kernels and self._kernels.blank
        previous = blank and blank.handler
        try:
            if blank:
                blank.handler = self.__torch_dispatch__
            with GpuKernels() if self._as_on_gpu else nullcontext(), self:
                yield
        finally:
            if blank and previous:
                blank.handler = previous

    def call_module(
        self, position: int, forward: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> Any:
        thread = self._thread
        outer, thread.module = thread.module, position
        try:
            if outer or _torch.has_dispatch_mode():
                return forward(*args, **kwargs)
            with GpuKernels() if self._as_on_gpu else nullcontext(), self:
                return forward(*args, **kwargs)
        finally:
            thread.module = outer

    def hold(self, tensors: Iterable[Tensor], part: Part) -> None:
        for storage in self._storages(tensors):
            if id(storage) not in self._live:
                self._held.append(self._follow(storage, Block(storage.nbytes(), part)))

    def begin_backward(self) -> None:
        """Whatever the forward pass has left behind is saved for the backward pass."""
        self._in_backward = True
        for block in self._made:
            if block.freed is None and block.part == "temporaries":
                block.part = "saved_activations"

    def mark(self, tensors: Iterable[Tensor], part: Part) -> None:
        for storage in self._storages(tensors):
            found = self._live.get(id(storage))
            if found and found[0].kernel:
                found[0].part = part

    def finish(self) -> list[Block]:
        """Return the blocks in order. The first is all the weights that were never freed."""
        self._live.clear()
        weights = Block(0, "weights")
        blocks = [weights]
        for block in self._held:
            if block.part == "inputs" or (block.part == "weights" and block.freed is not None):
                blocks.append(block)
            elif block.freed is None:
                weights.bytes += block.bytes
        blocks += [] if blocks[1:] else [Block(0, "inputs")]
        start = len(blocks)
        blocks += self._made
        for block in blocks:
            if block.freed is not None:
                block.freed += start
        return blocks

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_blank = types == self._only_blanks
        if types and not is_blank and has_subclass(types):
            return NotImplemented
        self.ops += 1
        if self.ops > self._max_ops:
            raise TooManyOps
        kwargs = kwargs or {}
        # Half of all ops are views, which take no memory.
        if is_blank and self._kernels and type(func) is OpOverload:
            effects = effects_of(func)
            is_plain_view = effects.is_view and not (effects.quirk or effects.is_composite)
            if is_plain_view and type(args[0]) is self._kernels.blank:
                return self._kernels.view_of_blank(effects, args, kwargs)
        kernel = _kernel_name(func)
        with DisableTorchFunction():
            operands = operand_tensors((*args, *kwargs.values()) if kwargs else args)
            # A tensor from outside the model counts as a weight, if it outlives the run.
            if kernel != "aten::lift_fresh":  # It is handed what `torch.tensor` has just made.
                self.hold([t for t in operands if not isinstance(t, Blank)], "temporaries")
            if kernel in _FUSED_LAYERS and self._device.type == "cpu" and not args[0].is_nested:
                with self:
                    return _torch.run_cpu_kernel(func, args, kwargs)
            self._locate(kernel)
            if self._kernels is None:
                result = func(*args, **kwargs)
                self._inspect(func, kernel, operands, result)
            elif type(func) is not OpOverload or (kernel in _UNSIZED and args[-1]):
                raise NotImplementedError(f"without weights, {kernel} does not say what it keeps")
            else:
                result = self._kernels.run(self, func, args, kwargs, operands)
            if kernel in _LINEAR:
                self._undo_copy_for_bias(kernel, operands)
            results = operand_tensors((result,))
            if kernel in self._scratch:
                self._allocate_with(self._scratch[kernel](args, result), results, kernel)
            else:
                for storage in self._storages(results):
                    self._allocate(storage, kernel)
        return result

    def _locate(self, kernel: str) -> None:
        module = self._thread.module
        node = _torch.running_node() if self._in_backward else None
        if node is None or module:  # The second is a checkpoint that runs forward again.
            op = None if self._in_backward else self._matcher.match(module, kernel)
            self._location = OpLocation(module, op)
            self._nodes.setdefault(_torch.newest_node(), self._location)
        else:
            self._location = self._nodes.get(node, self._location)

    def _undo_copy_for_bias(self, kernel: str, operands: list[Tensor]) -> None:
        """`linear` adds its bias in place, unless a mode is watching.

        A product and a sum that come from one Python instruction are that, and not `x @ w + b`.
        """
        frame = sys._getframe(2)
        while frame.f_back and frame.f_code.co_name == "__torch_function__":
            frame = frame.f_back
        instruction = (frame.f_code, frame.f_lasti)
        if kernel != "aten::add":
            self._last_product = instruction
        elif instruction == self._last_product and operands[-1].dim() == 1 < operands[0].dim():
            for storage in self._storages(operands[:1]):
                if self._live[id(storage)][0] is self._made[-1]:
                    self._free(id(storage))

    def _inspect(self, func: Any, kernel: str, operands: list[Tensor], result: Any) -> None:
        self.has_packed_weights |= kernel.startswith("quantized::")
        tags = getattr(func, "tags", ())
        if func is torch.ops.aten.index.Tensor:
            self.is_value_dependent |= any(t.dtype is torch.bool for t in operands[1:])
        elif Tag.dynamic_output_shape in tags:
            self.is_value_dependent = True
        elif Tag.data_dependent_output in tags:
            self.is_value_dependent |= type(result) is int

    def _allocate(self, storage: torch.UntypedStorage, kernel: str) -> None:
        if found := self._live.get(id(storage)):
            found[0].bytes = max(found[0].bytes, storage.nbytes())  # An `out=` was resized.
        else:
            block = Block(
                storage.nbytes(), "temporaries", self._location, kernel, self._in_backward
            )
            self._made.append(self._follow(storage, block))

    def _allocate_with(self, scratch: Scratch, results: list[Tensor], kernel: str) -> None:
        def make(size: int) -> list[Block]:
            block = Block(size, "temporaries", self._location, kernel, self._in_backward)
            made = [block] if size else []
            self._made += made
            return made

        def free(blocks: list[Block]) -> None:
            for block in blocks:
                block.freed = len(self._made)

        operands, blocked = make(scratch.operands), make(scratch.result)
        free(operands)
        for storage in self._storages(results):
            self._allocate(storage, kernel)
        free(blocked)
        free(make(scratch.afterwards))

    def _follow(self, storage: torch.UntypedStorage, block: Block) -> Block:
        key = id(storage)
        self._live[key] = (block, weakref.ref(storage, lambda _: self._free(key)))
        return block

    def _free(self, key: int) -> None:
        self._live.pop(key)[0].freed = len(self._made)

    def _storages(self, tensors: Iterable[Tensor]) -> list[torch.UntypedStorage]:
        blank, device = self._kernels and self._kernels.blank, self._device
        found = []
        for tensor in tensors:
            if device.type != "cpu" and tensor.device != device:
                continue
            if type(tensor) is blank:
                found.append(tensor.untyped_storage())
            else:
                found += _torch.storages(tensor)
        return found


# By id, since hashing an op runs Python code. Ops are never freed.
_NAMES: dict[int, str] = {}


def _kernel_name(func: Any) -> str:
    return _NAMES.get(id(func)) or _NAMES.setdefault(id(func), _torch.kernel_name(func))
