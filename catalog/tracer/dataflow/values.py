"""Follows values through tensor objects, views and writes."""

from collections.abc import Iterable
from typing import Any
from weakref import ref

from torch import Tensor

from catalog.tracer import _torch
from catalog.tracer.containers import inner_tensors
from catalog.tracer.dataflow.storage import (
    geometry_of,
    latest_version_in,
    record_write,
    storage_of,
    versions_in,
)
from catalog.tracer.records import BlindSpotCandidate, OpRecord, StorageState, Value, new_value


class ValueTable:
    """Knows which value each tensor object holds. Give it tensors without functorch's wrappers."""

    def __init__(self, candidates: list[BlindSpotCandidate]) -> None:
        self._candidates = candidates
        # Both are keyed by `id(ref(x))`. An object has one weak reference for as long as that is
        # held, so unlike the object's own id, this one is never reused.
        self._bound: dict[int, Value] = {}
        self.storages: dict[int, StorageState] = {}
        self._tensor_refs: list[ref[Tensor]] = []
        self._storage_refs: list[ref[Any]] = []
        # The tensors that the trace did not make, with the values that they first held.
        self.external: dict[int, tuple[Tensor, Value]] = {}
        # For a value that a layer passed through, its autograd node's number, if it has a node.
        self.passed_through: dict[Value, int | None] = {}

    def bind(self, tensor: Tensor, value: Value) -> Value:
        weak = ref(tensor)
        self._bound[id(weak)] = value
        self._tensor_refs.append(weak)
        return value

    def known(self, tensor: Tensor) -> Value | None:
        return self._bound.get(id(ref(tensor)))

    def unchanged(self, tensor: Tensor) -> Value | None:
        """Return `current` in the usual case: a known tensor whose storage has not been written."""
        value = self._bound.get(id(ref(tensor)))
        return value if value is not None and value.version == value.storage.version else None

    def alive(self) -> list[tuple[Tensor, Value]]:
        """Return the tensors that still exist, with their values."""
        tensors = {id(weak): t for weak in list(self._tensor_refs) if (t := weak()) is not None}
        for tensor in tensors.values():
            _torch.fix_weakref(tensor)
        return [(tensor, self._bound[key]) for key, tensor in tensors.items()]

    def current(self, tensor: Tensor) -> Value:
        """Return the value in `tensor`: a new one if it was written through an alias."""
        value = self.known(tensor) or self._identify(tensor)
        storage = value.storage
        if storage.version == value.version:
            return value
        version = latest_version_in(storage, tensor)
        if version <= value.version:
            return value
        write = storage.writes[version]
        if write.alias_of is None and write.geometry == geometry_of(tensor):
            return self.bind(tensor, write)
        changed = new_value(tensor, write.op, storage)
        changed.alias_of = value.alias_of or value
        return self.bind(tensor, changed)

    def initial(self, tensor: Tensor) -> Value:
        """Return the value that a weight or other outside tensor held when it was first used."""
        entry = self.external.get(id(tensor))
        return entry[1] if entry else self.current(tensor)

    def register_gathered(self, shard: Tensor, whole: Tensor) -> None:
        """Make one weight of a shard and the whole parameter that `fully_shard` gathered."""
        value = self.known(whole) or self.known(shard) or self.register_external(whole)
        for tensor in (shard, whole):
            self.external.setdefault(id(tensor), (tensor, self.bind(tensor, value)))

    def register_external(self, tensor: Tensor) -> Value:
        """Note a tensor from outside the trace: an input, a weight or a constant."""
        return self._add_external(tensor, *self._storage_of(tensor))

    def _add_external(self, tensor: Tensor, storage: StorageState, is_new: bool) -> Value:
        value = new_value(tensor, None, storage)
        value.version = 0
        if is_new:
            storage.origin = value
        self.external[id(tensor)] = (tensor, value)
        self.bind(tensor, value)
        for inner in inner_tensors(tensor):
            if self._is_in_use(inner) or inner_tensors(inner):
                value.inner_values += tuple(self.sources(inner, self.current(inner)))
        return value

    def register_result(
        self, tensor: Tensor, op: OpRecord, operands: Iterable[Tensor] = ()
    ) -> Value:
        """Note a result of `op`, which may be a view of one of its operands."""
        storage, is_new = self._storage_of(tensor)
        value = new_value(tensor, op, storage)
        if is_new:
            storage.origin = value
        else:
            viewed = storage.origin
            for operand in operands:
                seen = self.known(operand) or self._identify(operand)
                if seen.storage is storage:
                    viewed = seen
                    break
            # Until `finalize_views` it is only an alias, since it may be a temporary of the op's.
            value.alias_of = viewed.alias_of or viewed
        self.bind(tensor, value)
        if type(tensor) is not Tensor:
            for inner in inner_tensors(tensor):
                if self.known(inner) is None:
                    self.register_result(inner, op)
        return value

    def widen_alias(self, tensor: Tensor, view: Value, operand: Tensor) -> None:
        """Alias the whole storage if a view reaches elements outside `operand`."""
        storage = view.storage
        if storage.version and not {*versions_in(storage, tensor)} <= {
            *versions_in(storage, operand)
        }:
            view.alias_of = storage.origin

    def finalize_views(self, views: list[tuple[Tensor, Value]], op: OpRecord) -> None:
        """Make values of the views that `op` returned. It reads just the elements in them."""
        versions: set[int] = set()
        for tensor, view in views:
            op.reads.update(self.sources(tensor, view))
            if view.storage.version:
                versions.update(versions_in(view.storage, tensor))
        for tensor, view in views:
            if len(versions) > 1:
                view.view_base, view.write_versions = view.alias_of, frozenset(versions)
            view.alias_of = None
            view.version = view.storage.version
            view.geometry = geometry_of(tensor)
            view.earlier_view, view.storage.last_view = view.storage.last_view, view

    def read(self, tensor: Tensor, op: OpRecord) -> None:
        """Note that `op` uses the values in `tensor`."""
        value = self._bound.get(id(ref(tensor))) or self._identify(tensor)
        storage = value.storage
        if storage.watch is not None:
            self.check_watch(tensor, storage)
        base = value.alias_of or value
        if storage.version or base.inner_values:
            op.reads.update(self.sources(tensor, value))
        else:
            op.reads.add(base)

    def write(self, tensor: Tensor, op: OpRecord) -> None:
        """Note that `op` has replaced the values in `tensor`."""
        storage = (self.known(tensor) or self._identify(tensor)).storage
        if not storage.tracks_writes:
            return
        value = new_value(tensor, op, storage)
        record_write(storage, tensor, value)
        op.written += (self.bind(tensor, value),)
        if storage.watch is not None:
            storage.watch.accept_write(tensor)
        for inner in inner_tensors(tensor):
            if inner.dtype == tensor.dtype:  # The others are masks, offsets or scales.
                self.write(inner, op)

    def check_watch(self, tensor: Tensor, storage: StorageState) -> None:
        """Report a watched storage that has changed with no op to account for it."""
        watch = storage.watch
        if watch is not None and watch.changed(tensor, storage):
            self._candidates.append(watch.candidate)
            storage.watch = None

    @staticmethod
    def sources(tensor: Tensor, value: Value) -> list[Value]:
        """Return the values that the elements of `tensor` came from.

        Each write raises the storage's version, and each element knows the last that wrote it:

            buffer = zeros(4)    # t1, version 0
            buffer[:2] = a       # t2, version 1; the elements' versions are 1 1 0 0
            buffer[:2]           # comes from [t2]
            buffer[1:]           # comes from [t2, t1]
        """
        storage, base = value.storage, value.alias_of or value
        if storage.version == base.version and base.view_base is None:
            return [base, *base.inner_values]
        found = []
        versions = versions_in(storage, tensor)
        while True:
            found += [storage.writes[version] for version in versions if version > base.version]
            versions = [version for version in versions if version <= base.version]
            if not versions:
                return found
            if base.view_base is None or base.write_versions.issubset(versions):
                return [*found, base, *base.inner_values]
            base = base.view_base

    def _is_in_use(self, tensor: Tensor) -> bool:
        memory = storage_of(tensor)
        return id(ref(memory)) in self.storages

    def _storage_of(self, tensor: Tensor) -> tuple[StorageState, bool]:
        """Return the state of a tensor's storage, and whether it is new."""
        memory = storage_of(tensor)
        weak = ref(memory)
        if (storage := self.storages.get(id(weak))) is not None:
            return storage, False
        storage = self.storages[id(weak)] = StorageState()
        self._storage_refs.append(weak)
        return storage, True

    def _identify(self, tensor: Tensor) -> Value:
        """Find the value of an object that no mode saw being made, as `as_subclass` makes them."""
        storage, is_new = self._storage_of(tensor)
        if is_new:
            return self._add_external(tensor, storage, is_new)
        geometry = geometry_of(tensor)
        view = storage.last_view
        while view is not None:
            if view.geometry == geometry and self._may_wrap(tensor, view):
                return self.bind(tensor, view)
            view = view.earlier_view
        origin = storage.origin
        is_whole = origin.shape == tensor.shape and origin.dtype == tensor.dtype
        if is_whole and (origin.op is not None or self._wraps(tensor, origin)):
            return self.bind(tensor, origin)
        if origin.op is None:
            return self.register_external(tensor)
        part = new_value(tensor, origin.op, storage)
        part.alias_of, part.version = origin, 0
        return self.bind(tensor, part)

    def _wraps(self, tensor: Tensor, value: Value) -> bool:
        base = _torch.base_of(tensor)
        return base is not None and self.known(base) is value

    def _may_wrap(self, tensor: Tensor, view: Value) -> bool:
        """Tell a passed-through value from the input that it looks exactly like."""
        if view not in self.passed_through or tensor.is_inference():
            return True
        if tensor.grad_fn is None:
            return self._wraps(tensor, view)
        node = tensor.grad_fn.next_functions[0][0]
        return node is not None and _torch.sequence_number(node) == self.passed_through[view]
