"""Decides, for each aten op of a weightless run, whether it computes values or only shapes."""

import traceback
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tag, Tensor
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from catalog.errors import TraceError

aten = torch.ops.aten
META = torch.device("meta")

# While building, a blank or random tensor of more elements than this is taken for a weight. Smaller
# ones are made, since constructors also draw numbers to read them.
_SMALL = 1024
_BLANK = {aten.empty, aten.empty_strided, aten.empty_like, aten.new_empty, aten.new_empty_strided}
_SHAPE_LENDERS = _BLANK | {
    *(
        getattr(aten, f"{name}_like")
        for name in ("zeros", "ones", "full", "rand", "randn", "randint")
    ),
    *(aten.new_zeros, aten.new_ones, aten.new_full),
}
_FILLS = {aten.normal_, aten.uniform_, aten.zero_, aten.fill_}
_VALUE_DEPENDENT = {Tag.data_dependent_output, Tag.dynamic_output_shape}
_OWN_CODE = (Path(torch.__file__).parent, Path(__file__).parents[1])


class Unknowns:
    """The tensors whose values a weightless run does not have."""

    def __init__(self) -> None:
        self._overwritten: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()

    def __contains__(self, tensor: Tensor) -> bool:
        if tensor.is_meta:
            return True
        if not self._overwritten or not torch._C._has_storage(tensor):
            return False
        return tensor.untyped_storage() in self._overwritten

    def add(self, tensor: Tensor) -> None:
        if not tensor.is_meta:
            self._overwritten.add(tensor.untyped_storage())


def needs_weights(what: str) -> TraceError:
    return TraceError(
        f"This model cannot be traced without weights: {_place()} needs a value that depends on "
        f"them ({what}). Trace it with weights, on the CPU or a GPU; random ones will do. If the "
        "value comes from a buffer, keep that buffer on the CPU; if from a mask over "
        "CATALOG_WEIGHTLESS_VALUE_BYTES, raise that."
    )


def _place() -> str:
    for frame, line in traceback.walk_stack(None):
        file = Path(frame.f_code.co_filename)
        if not any(map(file.is_relative_to, _OWN_CODE)):
            return f"{file.name}:{line}"
    return "it"


class KernelMode(TorchDispatchMode):
    def __init__(self, unknowns: Unknowns, value_bytes: int, building: bool) -> None:
        super().__init__()
        self._unknowns = unknowns
        self._value_bytes = value_bytes
        self._building = building

    def __torch_dispatch__(
        self, func: OpOverload, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        # Meta kernels are written in Python, and must see the true devices.
        with torch._C.DisableTorchFunction():
            tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
            if not any(tensor in self._unknowns for tensor in tensors):
                return self._from_known(func, args, kwargs)
            if func.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd):
                # Only in inference mode does such an op arrive whole.
                with self:
                    return func._op_dk(
                        torch._C.DispatchKey.CompositeImplicitAutograd, *args, **kwargs
                    )
            if func.overloadpacket in _SHAPE_LENDERS and kwargs.get("device"):
                return self._from_known(func, args, kwargs)
            return self._from_unknown(func, args, kwargs)

    def _from_known(self, func: OpOverload, args: Any, kwargs: Any) -> Any:
        """Compute the result, unless it is a weight or too large."""
        if func.is_view or func._schema.is_mutable or _VALUE_DEPENDENT.intersection(func.tags):
            return func(*args, **kwargs)
        try:
            shaped = _on_meta(func, *tree_map_only(Tensor, _stand_in, (args, kwargs)))
        except (RuntimeError, TypeError):
            return func(*args, **kwargs)
        results = [leaf for leaf in tree_leaves(shaped) if isinstance(leaf, Tensor)]
        if any(self._goes_without_values(func, result) for result in results):
            return shaped
        return func(*args, **kwargs)

    def _goes_without_values(self, func: OpOverload, result: Tensor) -> bool:
        is_fresh = func.overloadpacket in _BLANK or Tag.nondeterministic_seeded in func.tags
        if self._building and is_fresh and result.is_floating_point() and result.numel() > _SMALL:
            return True
        return result.numel() * result.element_size() > self._value_bytes

    def _from_unknown(self, func: OpOverload, args: Any, kwargs: Any) -> Any:
        if func.is_view or (Tag.inplace_view in func.tags and func.overloadpacket is not aten.set_):
            return func(*args, **kwargs)
        if func.overloadpacket in _FILLS and args[0].is_meta:
            return args[0]
        if func in _SHAPE_RULES and (shaped := _SHAPE_RULES[func](self._unknowns, *args, **kwargs)):
            return shaped[0] if len(shaped) == 1 else shaped

        stand_ins: dict[Tensor, Tensor] = {}
        on_meta = tree_map_only(
            Tensor, lambda real: stand_ins.setdefault(real, _stand_in(real)), (args, kwargs)
        )
        try:
            result = _on_meta(func, *on_meta)
        except RuntimeError as error:
            if _VALUE_DEPENDENT.intersection(func.tags) or "get_ctx" in str(error):
                name = func.overloadpacket.__name__
                raise needs_weights("a number or a branch" if "scalar" in name else name) from None
            if isinstance(error, NotImplementedError):
                raise TraceError(
                    f"This model cannot be traced without weights: {_place()} runs {func}, which "
                    "cannot work out shapes alone. Trace it on the CPU or a GPU, or give the op a "
                    "shape function with torch.library.register_fake."
                ) from None
            raise
        for written in _written(func, args, kwargs):
            if written.shape != stand_ins[written].shape:
                written.resize_(stand_ins[written].shape)
            self._unknowns.add(written)
        originals = {stand_in: real for real, stand_in in stand_ins.items()}
        return tree_map_only(Tensor, lambda tensor: originals.get(tensor, tensor), result)


def _stand_in(tensor: Tensor) -> Tensor:
    if tensor.is_meta:
        return tensor
    if tensor.layout != torch.strided:
        return tensor.to(META)
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=META)


def _on_meta(func: OpOverload, args: Any, kwargs: Any) -> Any:
    if any(formal.name == "device" and formal.kwarg_only for formal in func._schema.arguments):
        kwargs = {**kwargs, "device": META}
    return func(*args, **kwargs)


def _written(func: OpOverload, args: Any, kwargs: Any) -> Iterator[Tensor]:
    for position, formal in enumerate(func._schema.arguments):
        if formal.alias_info is not None and formal.alias_info.is_write:
            value = args[position] if position < len(args) else kwargs.get(formal.name)
            yield from (leaf for leaf in tree_leaves(value) if isinstance(leaf, Tensor))
    # Its schema does not admit to updating the running statistics.
    if func is aten.native_batch_norm.default and args[5]:
        yield from (statistic for statistic in args[3:5] if statistic is not None)


Shaped = tuple[Tensor, ...] | None


def _index(unknowns: Unknowns, tensor: Tensor, indices: list[Tensor | None]) -> Shaped:
    positions: list[Tensor | None] = []
    for index in indices:
        if index is None or index.dtype not in (torch.bool, torch.uint8):
            positions.append(index)
        elif index in unknowns:
            raise needs_weights("indexing by a mask")
        else:
            positions.extend(index.nonzero().unbind(1))
    return (aten.index.Tensor(*tree_map_only(Tensor, _stand_in, (tensor, positions))),)


def _masked_select(unknowns: Unknowns, tensor: Tensor, mask: Tensor) -> Shaped:
    if mask in unknowns:
        return None
    count = int(mask.expand(torch.broadcast_shapes(tensor.shape, mask.shape)).sum())
    return (tensor.new_empty(count, device=META),)


def _pack(unknowns: Unknowns, padded: Tensor, lengths: Tensor, batch_first: bool) -> Shaped:
    if lengths in unknowns:
        raise needs_weights("the lengths of sequences")
    steps, batch_sizes = aten._pack_padded_sequence(
        torch.zeros(padded.shape[:2]), lengths, batch_first
    )
    return padded.new_empty(len(steps), *padded.shape[2:], device=META), batch_sizes


def _grouped_mm(unknowns: Unknowns, rows: Tensor, experts: Tensor, *_: Any, **__: Any) -> Shaped:
    # The meta kernel knows only the GPU's dtypes and alignments.
    if rows.dim() != 2 or experts.dim() != 3 or rows.shape[1] != experts.shape[1]:
        return None
    return (rows.new_empty(len(rows), experts.shape[2], device=META),)


# Ops whose meta kernel refuses what can be answered. A rule returns None to leave it to the kernel.
_SHAPE_RULES: dict[OpOverload, Callable[..., Shaped]] = {
    aten.index.Tensor: _index,
    aten.masked_select.default: _masked_select,
    aten._pack_padded_sequence.default: _pack,
}
if hasattr(aten, "_grouped_mm"):
    _SHAPE_RULES[aten._grouped_mm.default] = _grouped_mm
