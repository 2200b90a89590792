"""Decides, for each aten op of a weightless run, whether it computes values or only shapes."""

import re
import weakref
from typing import Any

import torch
from torch import Tag, Tensor

from catalog.errors import TraceError
from catalog.tracer import _torch
from catalog.tracer._torch import OpOverload, ThreadDispatchMode
from catalog.tracer.containers import operand_tensors
from catalog.tracer.ops.aten import Effects, Quirk, effects_of, operands
from catalog.tracer.source_lines import current_line
from catalog.tracer.weightless.shapes import RULES, Shapes

aten = torch.ops.aten

# While building, a blank or random tensor of more elements than this is taken for a weight. Smaller
# ones are made, since constructors also draw numbers to read them.
_SMALL = 1024
_BLANK = {aten.empty, aten.empty_strided, aten.empty_like, aten.new_empty, aten.new_empty_strided}
_TAKE_ONLY_SHAPE = _BLANK | {
    *(
        getattr(aten, f"{name}_like")
        for name in ("zeros", "ones", "full", "rand", "randn", "randint")
    ),
    *(aten.new_zeros, aten.new_ones, aten.new_full),
}


class Unknowns:
    """The tensors whose values a weightless run does not have."""

    def __init__(self) -> None:
        self._overwritten: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()

    def __contains__(self, tensor: Tensor) -> bool:
        if tensor.is_meta:
            return True
        if not self._overwritten or not _torch.has_storage(tensor):
            return False
        return tensor.untyped_storage() in self._overwritten

    def add(self, tensor: Tensor) -> None:
        if not tensor.is_meta:
            self._overwritten.add(tensor.untyped_storage())


def needs_weights(what: str) -> TraceError:
    return TraceError(
        f"This model cannot be traced without weights: {_location()} needs a value that depends on "
        f"them ({what}). Trace it with weights, on the CPU or a GPU; random ones will do. If the "
        "value comes from a buffer, keep that buffer on the CPU; if from a mask over "
        "CATALOG_WEIGHTLESS_VALUE_BYTES, raise that."
    )


def _location() -> str:
    return current_line() or "it"


class KernelMode(ThreadDispatchMode):
    def __init__(self, unknowns: Unknowns, value_bytes: int, building: bool) -> None:
        super().__init__()
        self._unknowns = unknowns
        self._value_bytes = value_bytes
        self._building = building
        self._shapes = Shapes()

    def __torch_dispatch__(
        self, func: OpOverload, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if any(kind.__torch_dispatch__ is not Tensor.__torch_dispatch__ for kind in types):
            return NotImplemented  # A tensor subclass turns this into ops on plain tensors.
        kwargs = kwargs or {}
        # Meta kernels are written in Python, and must see the true devices.
        with _torch.DisableTorchFunction():
            effects = effects_of(func)
            if effects.is_view or effects.quirk is Quirk.METADATA:
                return func(*args, **kwargs)
            tensors = operand_tensors((*args, *kwargs.values()))
            is_known = not any(tensor in self._unknowns for tensor in tensors)
            if is_known and effects.writes:
                return func(*args, **kwargs)
            if is_known or (func.overloadpacket in _TAKE_ONLY_SHAPE and kwargs.get("device")):
                return self._from_known(func, args, kwargs)
            if effects.is_composite:
                with self:
                    return _torch.decompose(func, args, kwargs)
            return self._from_unknown(func, effects, args, kwargs)

    def _from_known(self, func: OpOverload, args: Any, kwargs: Any) -> Any:
        """Compute the result, unless it is a weight or too large."""
        try:
            shaped = self._shapes.run(func, args, kwargs)
        except (RuntimeError, TypeError):
            return func(*args, **kwargs)
        # What the user gave in full can be copied in full, as the tracer does to restore a buffer.
        given = [tensor for tensor in operand_tensors(args[:1]) if not tensor.is_meta]
        limit = max([self._value_bytes, *map(_bytes, given)])
        for result in operand_tensors([shaped]):
            if _bytes(result) > limit or self._is_weight(func, result):
                return shaped
        return func(*args, **kwargs)

    def _is_weight(self, func: OpOverload, result: Tensor) -> bool:
        if not (self._building and result.is_floating_point() and result.numel() > _SMALL):
            return False
        return func.overloadpacket in _BLANK or Tag.nondeterministic_seeded in func.tags

    def _from_unknown(self, func: OpOverload, effects: Effects, args: Any, kwargs: Any) -> Any:
        try:
            rule = RULES.get(func.name())
            if rule and (shaped := rule(self._unknowns, *args, **kwargs)) is not None:
                return shaped
            shaped = self._shapes.run(func, args, kwargs)
        except RuntimeError as error:
            if Tag.data_dependent_output in func.tags:
                raise needs_weights("a number or a branch") from None
            # Indexing is tagged for its masks, but can also be simply wrong.
            is_tagged = (
                Tag.dynamic_output_shape in func.tags and func.overloadpacket is not aten.index
            )
            if is_tagged or re.search("data-dependent|get_ctx|nonzero", str(error)):
                raise needs_weights(f"the size of the result of {effects.name}") from None
            if isinstance(error, NotImplementedError):
                raise TraceError(
                    f"This model cannot be traced without weights: {_location()} runs {func}, "
                    "which cannot work out shapes alone. Trace it on the CPU or a GPU, or give the "
                    "op a shape function with torch.library.register_fake."
                ) from None
            raise
        statistics = args[3:5] if effects.quirk is Quirk.BATCH_NORM and args[5] else ()
        for written in operands(effects.writes, args, kwargs) + operand_tensors(statistics):
            self._unknowns.add(written)
        return shaped


def _bytes(tensor: Tensor) -> int:
    return tensor.numel() * tensor.element_size()
