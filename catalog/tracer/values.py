"""Follows values through tensor objects, views and writes."""

from collections.abc import Iterable
from weakref import ref

from torch import Tensor
from torch._C._functorch import get_unwrapped, is_functorch_wrapped_tensor

from catalog.tracer.containers import attributes_of
from catalog.tracer.log import Leak, Step, Value
from catalog.tracer.memory import Memory, geometry_of, storage_of


def physical(tensor: Tensor) -> Tensor:
    """Return the tensor under the wrappers of vmap and its kin."""
    while is_functorch_wrapped_tensor(tensor):
        tensor = get_unwrapped(tensor)
    return tensor


def wrapped(tensor: Tensor) -> list[Tensor]:
    """Return the tensors in which a subclass such as DTensor keeps its values."""
    if type(tensor).__torch_dispatch__ is Tensor.__torch_dispatch__:
        return []
    return [part for _, part in attributes_of(tensor) if isinstance(part, Tensor)]


class Values:
    """Knows which value each tensor object holds. Every method takes physical tensors."""

    def __init__(self, leaks: list[Leak]) -> None:
        self._leaks = leaks
        # Python reuses ids, so each entry is checked against a weak reference.
        self._bound: dict[int, tuple[ref[Tensor], Value]] = {}
        self._memories: dict[int, Memory] = {}
        # The tensors that the trace did not make, as they were when first met.
        self.external: dict[int, tuple[Tensor, Value]] = {}
        # For a value that a layer passed through, its autograd node's number, if it has a node.
        self.passed_through: dict[Value, int | None] = {}

    def bind(self, tensor: Tensor, value: Value) -> Value:
        self._bound[id(tensor)] = (ref(tensor), value)
        return value

    def known(self, tensor: Tensor) -> Value | None:
        entry = self._bound.get(id(tensor))
        return entry[1] if entry is not None and entry[0]() is tensor else None

    def unchanged(self, tensor: Tensor) -> Value | None:
        """Return `current` in the usual case: a known tensor whose memory has not been written."""
        entry = self._bound.get(id(tensor))
        if entry is not None and entry[0]() is tensor and entry[1].clock == entry[1].memory.clock:
            return entry[1]
        return None

    def alive(self) -> list[tuple[Tensor, Value]]:
        """Return the tensors that still exist, with their values."""
        found = [(t, v) for holder, v in list(self._bound.values()) if (t := holder()) is not None]
        for tensor, _ in found:
            # Autograd may have been its only owner.
            tensor._fix_weakref()  # type: ignore[attr-defined]
        return found

    def current(self, tensor: Tensor) -> Value:
        """Return the value in `tensor`: a new one if it was written through an alias."""
        value = self.known(tensor) or self._adopt(tensor)
        memory = value.memory
        if memory.clock == value.clock:
            return value
        clock = memory.last_write(tensor)
        if clock <= value.clock:
            return value
        write = memory.writes[clock]
        if write.anchor is None and write.geometry == geometry_of(tensor):
            return self.bind(tensor, write)
        changed = Value(tensor, write.step, memory)
        changed.anchor = value.anchor or value
        return self.bind(tensor, changed)

    def meet(self, tensor: Tensor) -> Value:
        """Note a tensor from outside the trace: an input, a weight or a constant."""
        memory, is_new = self._memory_of(tensor)
        value = Value(tensor, None, memory)
        value.clock = 0
        if is_new:
            memory.origin = value
        self.external[id(tensor)] = (tensor, value)
        self.bind(tensor, value)
        for part in wrapped(tensor):
            if self._is_in_use(part) or wrapped(part):
                value.parts += tuple(self.sources(part, self.current(part)))
        return value

    def made(self, tensor: Tensor, step: Step, operands: Iterable[Tensor] = ()) -> Value:
        """Note a result of `step`, which may be a view of one of its operands."""
        memory, is_new = self._memory_of(tensor)
        value = Value(tensor, step, memory)
        if is_new:
            memory.origin = value
        else:
            viewed = memory.origin
            for operand in operands:
                seen = self.known(operand) or self._adopt(operand)
                if seen.memory is memory:
                    viewed = seen
                    break
            # Until `settle`, a view only names what it is a view of, and has read nothing.
            value.anchor = viewed.anchor or viewed
        self._bound[id(tensor)] = (ref(tensor), value)
        if type(tensor) is not Tensor:
            for part in wrapped(tensor):
                if self.known(part) is None:
                    self.made(part, step)
        return value

    def reanchor(self, tensor: Tensor, view: Value, operand: Tensor) -> None:
        """Look past `operand` for a view that reaches elements outside it, as as_strided can."""
        memory = view.memory
        if memory.clock and not set(memory.owners(tensor)) <= set(memory.owners(operand)):
            view.anchor = memory.origin

    def settle(self, views: list[tuple[Tensor, Value]], step: Step) -> None:
        """Make values of the views that `step` returned. It reads just the elements in them."""
        pieces: set[int] = set()
        for tensor, view in views:
            step.reads.update(self.sources(tensor, view))
            if view.memory.clock:
                pieces.update(view.memory.owners(tensor))
        for tensor, view in views:
            if len(pieces) > 1:
                view.under, view.pieces = view.anchor, frozenset(pieces)
            view.anchor = None
            view.clock = view.memory.clock
            view.geometry = geometry_of(tensor)
            view.memory.views.append(view)

    def read(self, tensor: Tensor, step: Step) -> None:
        """Note that `step` uses the values in `tensor`."""
        value = self.known(tensor) or self._adopt(tensor)
        memory = value.memory
        if memory.watch is not None:
            self.check(tensor, memory)
        anchor = value.anchor or value
        if memory.clock or anchor.parts:
            step.reads.update(self.sources(tensor, value))
        else:
            step.reads.add(anchor)

    def write(self, tensor: Tensor, step: Step) -> None:
        """Note that `step` has replaced the values in `tensor`."""
        memory = (self.known(tensor) or self._adopt(tensor)).memory
        if not memory.tracks_writes:
            return
        value = Value(tensor, step, memory)
        memory.write(tensor, value)
        step.written.append(self.bind(tensor, value))
        if memory.watch is not None:
            memory.watch.accept_write(tensor)
        for part in wrapped(tensor):
            if part.dtype == tensor.dtype:  # The others are masks, offsets or scales.
                self.write(part, step)

    def check(self, tensor: Tensor, memory: Memory) -> None:
        """Report watched memory that has changed with no op to account for it."""
        watch = memory.watch
        if watch is not None and watch.changed(tensor, memory):
            self._leaks.append(watch.leak)
            memory.watch = None

    @staticmethod
    def sources(tensor: Tensor, value: Value) -> list[Value]:
        """Return the values that the elements of `tensor` came from."""
        memory, anchor = value.memory, value.anchor or value
        if memory.clock == anchor.clock and anchor.under is None:
            return [anchor, *anchor.parts]
        found = []
        owners = memory.owners(tensor)
        while True:
            found += [memory.writes[clock] for clock in owners if clock > anchor.clock]
            owners = [clock for clock in owners if clock <= anchor.clock]
            if not owners:
                return found
            if anchor.under is None or anchor.pieces.issubset(owners):
                return [*found, anchor, *anchor.parts]
            anchor = anchor.under

    def _is_in_use(self, tensor: Tensor) -> bool:
        storage = storage_of(tensor)
        memory = self._memories.get(id(storage))
        return memory is not None and memory.storage() is storage

    def _memory_of(self, tensor: Tensor) -> tuple[Memory, bool]:
        storage = storage_of(tensor)
        memory = self._memories.get(id(storage))
        if memory is not None and memory.storage() is storage:
            return memory, False
        memory = self._memories[id(storage)] = Memory(ref(storage))
        return memory, True

    def _adopt(self, tensor: Tensor) -> Value:
        """Place an object that no observer saw being made, as `as_subclass` makes them."""
        if not self._is_in_use(tensor):
            return self.meet(tensor)
        memory = self._memories[id(storage_of(tensor))]
        geometry = geometry_of(tensor)
        for view in reversed(memory.views):
            if view.geometry == geometry and self._may_wrap(tensor, view):
                return self.bind(tensor, view)
        origin = memory.origin
        is_whole = origin.shape == tensor.shape and origin.dtype == tensor.dtype
        if is_whole and (origin.step is not None or self._wraps(tensor, origin)):
            return self.bind(tensor, origin)
        if origin.step is None:
            return self.meet(tensor)
        part = Value(tensor, origin.step, memory)
        part.anchor, part.clock = origin, 0
        return self.bind(tensor, part)

    def _wraps(self, tensor: Tensor, value: Value) -> bool:
        return tensor._base is not None and self.known(tensor._base) is value

    def _may_wrap(self, tensor: Tensor, view: Value) -> bool:
        """Tell a passed-through value from the input that it looks exactly like."""
        if view not in self.passed_through or tensor.is_inference():
            return True
        if tensor.grad_fn is None:
            return self._wraps(tensor, view)
        node = tensor.grad_fn.next_functions[0][0]
        return node is not None and node._sequence_nr() == self.passed_through[view]
