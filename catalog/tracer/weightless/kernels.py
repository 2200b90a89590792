"""Runs aten ops without weights, for traces and profiles alike.

An op whose operands are all known is computed, unless its result is large. Any other op gets only
the shapes of its results, from its meta kernel.
"""

import re
import weakref
from collections.abc import Callable, Hashable
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tag, Tensor

from catalog.errors import TraceError
from catalog.settings.sources import SourceSettings
from catalog.tracer import _torch
from catalog.tracer._torch import OpOverload, ThreadDispatchMode, tree_map_only
from catalog.tracer.containers import SCALARS, operand_tensors
from catalog.tracer.ops.aten import Effects, Quirk, effects_of, operands
from catalog.tracer.source_lines import current_line

aten = torch.ops.aten
META = torch.device("meta")

# While building, an empty or random tensor of more elements than this is taken for a weight.
# Smaller ones are made, since constructors also draw numbers to read them.
_SMALL = 1024
_EMPTY = {aten.empty, aten.empty_strided, aten.empty_like, aten.new_empty, aten.new_empty_strided}
_TAKE_ONLY_SHAPE = _EMPTY | {
    *(
        getattr(aten, f"{name}_like")
        for name in ("zeros", "ones", "full", "rand", "randn", "randint")
    ),
    *(aten.new_zeros, aten.new_ones, aten.new_full),
}
# Models seldom read a large float tensor, and a profile would compute one for each layer and size.
_PROFILE_FLOAT_BYTES = 2**19


class Blank(Tensor):
    """A tensor with a real device and no memory.

    Autocast and torch's choice of kernels go by the device, and pass over a meta tensor.
    """

    # Runs an op that no mode saw, as on a thread that the model started.
    handler: ClassVar[Callable[..., Any]]

    __torch_function__ = _torch.no_torch_function

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        return cls.handler(func, types, args, kwargs)

    def __repr__(self, **_: Any) -> str:  # type: ignore[override]
        return f"Blank({list(self.shape)}, {self.dtype})"


class Layout(NamedTuple):
    shape: torch.Size
    strides: tuple[int, ...] | None
    dtype: torch.dtype

    @classmethod
    def of(cls, tensor: Tensor) -> "Layout":
        strides = tensor.stride() if tensor.layout is torch.strided else None
        return cls(tensor.shape, strides, tensor.dtype)

    def on_meta(self) -> Tensor:
        if self.strides is None:
            return torch.empty(self.shape, dtype=self.dtype, device=META)
        return torch.empty_strided(self.shape, self.strides, dtype=self.dtype, device=META)


class _Operand(NamedTuple):
    """A result that is one of the op's own operands."""

    position: int


class KernelMode(ThreadDispatchMode):
    def __init__(self, kernels: "Kernels") -> None:
        super().__init__()
        self._kernels = kernels

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if has_subclass(types):
            return NotImplemented
        kwargs = kwargs or {}
        tensors = operand_tensors((*args, *kwargs.values()))
        # Meta kernels are written in Python, and must see the true devices.
        with _torch.DisableTorchFunction():
            return self._kernels.run(self, func, args, kwargs, tensors)


def has_subclass(types: Any) -> bool:
    """Say whether an operand, such as a quantized weight, will turn the op into plain ones."""
    return any(
        not issubclass(kind, Blank) and kind.__torch_dispatch__ is not Tensor.__torch_dispatch__
        for kind in types
    )


class Kernels:
    """Unknown results are meta tensors or, given a `device`, blanks on that device."""

    def __init__(self, device: torch.device | None = None, *, building: bool = False) -> None:
        self._device = device
        self._building = building
        self.value_bytes = SourceSettings.load().weightless_value_bytes
        # A class of its own, so that two profiles at once have a handler each.
        self.blank: type[Blank] = type("Blank", (Blank,), {})
        self.blank.handler = KernelMode(self).__torch_dispatch__
        # Real memory that an unknown value was written into.
        self._overwritten: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()
        # Meta kernels are slow and a model repeats itself, so their answers are remembered.
        self._answers: dict[Hashable, Any] = {}

    def is_unknown(self, tensor: Tensor) -> bool:
        if type(tensor) is self.blank or tensor.is_meta:
            return True
        if not (self._overwritten or self._device) or not _torch.has_storage(tensor):
            return False
        storage = tensor.untyped_storage()
        # `real.data = blank` leaves a plain tensor with no memory.
        return storage in self._overwritten or bool(storage.nbytes() and not storage.data_ptr())

    def limit_for(self, dtype: torch.dtype) -> int:
        """Return the bytes of the largest tensor that is computed."""
        if self._device and dtype.is_floating_point:
            return min(self.value_bytes, _PROFILE_FLOAT_BYTES)
        return self.value_bytes

    def unknown(self, layout: Layout) -> Tensor:
        if self._device is None:
            return layout.on_meta()
        return _torch.without_memory(self.blank, *layout, self._device)

    def run(
        self, mode: ThreadDispatchMode, func: Any, args: Any, kwargs: Any, tensors: list[Tensor]
    ) -> Any:
        """Run an op that `mode` saw. `tensors` are those in `args` and `kwargs`."""
        effects = effects_of(func)
        if effects.is_view or effects.quirk is Quirk.METADATA:
            return self._view(func, effects, args, kwargs, tensors)
        if not any(map(self.is_unknown, tensors)):
            if effects.writes:
                return func(*args, **kwargs)
            return self._from_known(func, args, kwargs, tensors)
        if effects.is_composite:
            with mode:
                return _torch.decompose(func, args, kwargs)
        if func.overloadpacket in _TAKE_ONLY_SHAPE:
            if self._device is None and kwargs.get("device"):
                return self._from_known(func, args, kwargs, tensors)
            if self._device and self._is_worth_computing(func, args, kwargs, tensors):
                on_device = {**kwargs, "device": kwargs.get("device") or self._device}
                return func(Layout.of(args[0]).on_meta(), *args[1:], **on_device)
        return self._from_unknown(func, effects, args, kwargs, tensors)

    def _view(
        self, func: Any, effects: Effects, args: Any, kwargs: Any, tensors: list[Tensor]
    ) -> Any:
        if self.blank not in map(type, tensors):
            return func(*args, **kwargs)
        if effects.is_composite and effects.is_view:  # Such as `reshape`, which may copy.
            return _torch.decompose(func, args, kwargs)
        if type(args[0]) is self.blank:
            return self.view_of_blank(effects, args, kwargs)
        with _torch.DisableTorchDispatch():
            return effects.run(*args, **kwargs)

    def view_of_blank(self, effects: Effects, args: Any, kwargs: Any) -> Any:
        """A view reads no memory, so the device's own kernel can make it."""
        with _torch.DisableTorchDispatch():
            result = effects.run(*args, **kwargs)
        if type(result) is Tensor:
            return _torch.as_class(self.blank, result)
        if effects.is_view and isinstance(result, list | tuple):
            return [_torch.as_class(self.blank, part) for part in result]
        return result

    def _is_worth_computing(self, func: Any, args: Any, kwargs: Any, tensors: list[Tensor]) -> bool:
        result = self._shapes(func, args, kwargs, tensors)
        if result.is_floating_point():
            return func.overloadpacket not in _EMPTY and bool(result.numel() <= _SMALL)
        return _bytes(result) <= self.value_bytes

    def _from_known(self, func: OpOverload, args: Any, kwargs: Any, tensors: list[Tensor]) -> Any:
        """Compute the result, unless it is a weight or too large."""
        try:
            shaped = self._shapes(func, args, kwargs, tensors)
        except (RuntimeError, TypeError):
            return func(*args, **kwargs)
        # What the user gave in full can be copied in full, as the tracer does to restore a buffer.
        given = max((_bytes(t) for t in operand_tensors(args[:1]) if not t.is_meta), default=0)
        for result in operand_tensors([shaped]):
            limit = max(self.limit_for(result.dtype), 0 if self._device else given)
            if _bytes(result) > limit or self._is_weight(func, result):
                return shaped
        return func(*args, **kwargs)

    def _is_weight(self, func: OpOverload, result: Tensor) -> bool:
        if not (self._building and result.is_floating_point() and result.numel() > _SMALL):
            return False
        return func.overloadpacket in _EMPTY or Tag.nondeterministic_seeded in func.tags

    def _from_unknown(
        self, func: OpOverload, effects: Effects, args: Any, kwargs: Any, tensors: list[Tensor]
    ) -> Any:
        try:
            rule = _RULES.get(effects.name)
            if rule and (shaped := rule(self, *args, **kwargs)) is not None:
                return shaped
            shaped = self._shapes(func, args, kwargs, tensors)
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
        if effects.writes or effects.quirk:
            statistics = args[3:5] if effects.quirk is Quirk.BATCH_NORM and args[5] else ()
            for written in operands(effects.writes, args, kwargs) + operand_tensors(statistics):
                if not self.is_unknown(written):
                    self._overwritten.add(written.untyped_storage())
        return shaped

    def _shapes(self, func: OpOverload, args: Any, kwargs: Any, tensors: list[Tensor]) -> Any:
        """Return new results as unknown tensors, and operands as themselves."""
        named = _key(tuple(kwargs.items())) if kwargs else None
        key = (id(func), torch.get_default_dtype(), _key(args), named)
        if key in self._answers:
            return self._rebuild(self._answers[key], tensors)

        on_metas = {t: t if t.is_meta else Layout.of(t).on_meta() for t in tensors}
        shapes = [tensor.shape for tensor in tensors]
        args, kwargs = tree_map_only(Tensor, on_metas.__getitem__, (args, kwargs))
        formals = _torch.schema_of(func).arguments
        if any(formal.name == "device" and formal.kwarg_only for formal in formals):
            kwargs["device"] = META
        result = func(*args, **kwargs)
        for tensor, on_meta in on_metas.items():
            if tensor.shape != on_meta.shape:  # It was an `out=`.
                tensor.resize_(on_meta.shape)
        if any(tensor.layout is not torch.strided for tensor in operand_tensors([result])):
            if self._device:
                raise NotImplementedError("A blank cannot be sparse.")
            return result
        if self._device and func.overloadpacket in _KEEP_CHANNELS_LAST:
            result = _in_format_of(result, [on_metas[tensor] for tensor in tensors])

        positions = {on_metas[tensor]: at for at, tensor in enumerate(tensors)}
        answer = tree_map_only(
            Tensor, lambda t: _Operand(positions[t]) if t in positions else Layout.of(t), result
        )
        if shapes == [tensor.shape for tensor in tensors]:
            self._answers[key] = answer
        return self._rebuild(answer, tensors)

    def _rebuild(self, answer: Any, tensors: list[Tensor]) -> Any:
        if isinstance(answer, Layout):
            return self.unknown(answer)
        if isinstance(answer, _Operand):
            return tensors[answer.position]
        if isinstance(answer, list | tuple):
            items = [self._rebuild(item, tensors) for item in answer]
            return items if isinstance(answer, list) else tuple(items)
        return answer


def needs_weights(what: str) -> TraceError:
    return TraceError(
        f"This model cannot be traced without weights: {_location()} needs a value that depends on "
        f"them ({what}). Trace it with weights, on the CPU or a GPU; random ones will do. If the "
        "value comes from a buffer, keep that buffer on the CPU; if from a mask over "
        "CATALOG_WEIGHTLESS_VALUE_BYTES, raise that."
    )


def _location() -> str:
    return current_line() or "it"


def _bytes(tensor: Tensor) -> int:
    return tensor.numel() * tensor.element_size()


def _key(values: Any) -> tuple[Any, ...]:
    key: list[Any] = []
    for value in values:
        if type(value) in SCALARS:
            key += (type(value), value)  # 1, 1.0 and True are equal, and give different dtypes.
        elif isinstance(value, Tensor):
            strides = value.stride() if value.layout is torch.strided else None
            key += (value.shape, strides, value.dtype)
        else:
            key.append(_key(value) if isinstance(value, list | tuple) else value)
    return tuple(key)


# A device's kernel keeps the memory format, and the meta kernel does not.
_KEEP_CHANNELS_LAST = {aten.convolution, aten.convolution_backward}


def has_channels_last(tensor: Tensor) -> bool:
    return tensor.stride(1) == 1 < tensor.stride(-1)


def _in_format_of(result: Any, tensors: list[Tensor]) -> Any:
    def converted(tensor: Tensor) -> Tensor:
        return tensor.contiguous(memory_format=torch.channels_last) if tensor.dim() == 4 else tensor

    is_channels_last = any(t.dim() == 4 and has_channels_last(t) for t in tensors)
    return tree_map_only(Tensor, converted, result) if is_channels_last else result


def _contiguous(kernels: Kernels, dtype: torch.dtype, *shape: int) -> Tensor:
    return kernels.unknown(Layout(torch.Size(shape), None, dtype))


def _embedding(kernels: Kernels, table: Tensor, indices: Tensor, *_: Any) -> None:
    # So a profile's ladder ends at a model's last position.
    is_checked = isinstance(table, Blank) and indices.numel() and not kernels.is_unknown(indices)
    if is_checked and int(indices.max()) >= len(table):
        raise IndexError(f"an index is past the {len(table):,} rows of an embedding")


def _index(kernels: Kernels, tensor: Tensor, indices: list[Tensor | None]) -> Any:
    masks = {at for at in indices if at is not None and at.dtype in (torch.bool, torch.uint8)}
    if not masks or any(map(kernels.is_unknown, masks)):
        return None
    positions: list[Tensor | None] = []
    for index in indices:
        positions += index.nonzero().unbind(1) if index is not None and index in masks else [index]
    on_meta = tree_map_only(Tensor, lambda t: Layout.of(t).on_meta(), (tensor, positions))
    return kernels.unknown(Layout.of(aten.index.Tensor(*on_meta)))


def _masked_select(kernels: Kernels, tensor: Tensor, mask: Tensor, **out: Any) -> Any:
    if out or kernels.is_unknown(mask):
        return None
    count = int(mask.expand(torch.broadcast_shapes(tensor.shape, mask.shape)).sum())
    return _contiguous(kernels, tensor.dtype, count)


def _pack(kernels: Kernels, padded: Tensor, lengths: Tensor, batch_first: bool) -> Any:
    if kernels.is_unknown(lengths):
        raise NotImplementedError("The lengths are data-dependent.")
    steps, sizes = _torch.pack_padded_sequence(torch.zeros(padded.shape[:2]), lengths, batch_first)
    return _contiguous(kernels, padded.dtype, len(steps), *padded.shape[2:]), sizes


def _grouped_mm(kernels: Kernels, left: Tensor, right: Tensor, offsets: Any = None, *_: Any) -> Any:
    # The meta kernel knows only the GPU's dtypes and alignments.
    if left.dim() != 2 or offsets is None or left.shape[1] != right.shape[-2]:
        return None
    # Rows by experts' matrices, or in the backward pass, one gradient for each expert.
    experts = [len(offsets)] if right.dim() == 2 else []
    return _contiguous(kernels, left.dtype, *experts, len(left), right.shape[-1])


def _sparse_addmm(kernels: Kernels, *tensors: Tensor, **_: Any) -> Any:
    return kernels.unknown(Layout.of(aten.addmm(*(Layout.of(t).on_meta() for t in tensors))))


def _split_heads(kernels: Kernels, packed: Tensor, bias: Tensor, heads: int) -> Any:
    batch, length, width = packed.shape
    shape = (batch, heads, length, width // 3 // heads)
    return tuple(_contiguous(kernels, packed.dtype, *shape) for _ in "qkv")


def _like_first(kernels: Kernels, tensor: Tensor, *_: Any) -> Tensor:
    return _contiguous(kernels, tensor.dtype, *tensor.shape)


def _always_true(kernels: Kernels, condition: Tensor) -> Tensor:
    # Only torch's own argument checks use this, as in torch.distributions. They decide no path.
    return torch.ones((), dtype=torch.bool, device="cpu")


# Ops whose meta kernel refuses what can be answered. A rule returns None to leave it to the kernel.
_RULES: dict[str, Callable[..., Any]] = {
    "_is_all_true": _always_true,
    "embedding": _embedding,
    "index": _index,
    "masked_select": _masked_select,
    "_pack_padded_sequence": _pack,
    "_grouped_mm": _grouped_mm,
    "_sparse_addmm": _sparse_addmm,
    "_transform_bias_rescale_qkv": _split_heads,
    "_masked_softmax": _like_first,
}
