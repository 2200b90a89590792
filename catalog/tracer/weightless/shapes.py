"""Works out the shapes of an aten op's results, without its values."""

from collections.abc import Callable, Container, Hashable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from catalog.tracer._torch import OpOverload, pack_padded_sequence, schema_of, tree_map_only
from catalog.tracer.containers import operand_tensors

aten = torch.ops.aten
META = torch.device("meta")


class _Layout(NamedTuple):
    shape: torch.Size
    strides: tuple[int, ...] | None
    dtype: torch.dtype

    @classmethod
    def of(cls, tensor: Tensor) -> "_Layout":
        strides = tensor.stride() if tensor.layout is torch.strided else None
        return cls(tensor.shape, strides, tensor.dtype)

    def blank(self) -> Tensor:
        if self.strides is None:
            return torch.empty(self.shape, dtype=self.dtype, device=META)
        return torch.empty_strided(self.shape, self.strides, dtype=self.dtype, device=META)


class _Operand(NamedTuple):
    """A result that is one of the op's own operands."""

    position: int


class Shapes:
    """Runs meta kernels. They are slow and a model repeats itself, so answers are remembered."""

    def __init__(self) -> None:
        self._cache: dict[Hashable, Any] = {}

    def run(self, func: OpOverload, args: Any, kwargs: Any) -> Any:
        """Return new results on the meta device, and operands as themselves."""
        operands = operand_tensors((*args, *kwargs.values()))
        key = (func, torch.get_default_dtype(), _cache_key(args), _cache_key([*kwargs.items()]))
        if key in self._cache:
            return _rebuild(self._cache[key], operands)

        on_metas = {operand: _on_meta(operand) for operand in operands}
        shapes = [operand.shape for operand in operands]
        args, kwargs = tree_map_only(Tensor, on_metas.__getitem__, (args, kwargs))
        if any(
            formal.name == "device" and formal.kwarg_only for formal in schema_of(func).arguments
        ):
            kwargs["device"] = META
        result = func(*args, **kwargs)
        for operand, on_meta in on_metas.items():
            if operand.shape != on_meta.shape:  # It was an `out=`.
                operand.resize_(on_meta.shape)
        if any(tensor.layout is not torch.strided for tensor in operand_tensors([result])):
            return result

        positions = {on_metas[operand]: at for at, operand in enumerate(operands)}
        answer = tree_map_only(
            Tensor, lambda t: _Operand(positions[t]) if t in positions else _Layout.of(t), result
        )
        if shapes == [operand.shape for operand in operands]:
            self._cache[key] = answer
        return _rebuild(answer, operands)


def _on_meta(tensor: Tensor) -> Tensor:
    return tensor if tensor.is_meta else _Layout.of(tensor).blank()


def _cache_key(value: Any) -> Any:
    if isinstance(value, Tensor):
        return _Layout.of(value)
    if isinstance(value, list | tuple):
        return tuple(map(_cache_key, value))
    # 1, 1.0 and True are equal, and give different dtypes.
    return type(value), value


def _rebuild(answer: Any, operands: list[Tensor]) -> Any:
    if isinstance(answer, _Layout):
        return answer.blank()
    if isinstance(answer, _Operand):
        return operands[answer.position]
    if isinstance(answer, list | tuple):
        items = [_rebuild(item, operands) for item in answer]
        return items if isinstance(answer, list) else tuple(items)
    return answer


def _index(unknowns: Container[Tensor], tensor: Tensor, indices: list[Tensor | None]) -> Any:
    masks = {at for at in indices if at is not None and at.dtype in (torch.bool, torch.uint8)}
    if not masks or any(mask in unknowns for mask in masks):
        return None
    positions: list[Tensor | None] = []
    for index in indices:
        positions += index.nonzero().unbind(1) if index is not None and index in masks else [index]
    return aten.index.Tensor(*tree_map_only(Tensor, _on_meta, (tensor, positions)))


def _masked_select(unknowns: Container[Tensor], tensor: Tensor, mask: Tensor) -> Any:
    if mask in unknowns:
        return None
    count = int(mask.expand(torch.broadcast_shapes(tensor.shape, mask.shape)).sum())
    return tensor.new_empty(count, device=META)


def _pack(unknowns: Container[Tensor], padded: Tensor, lengths: Tensor, batch_first: bool) -> Any:
    if lengths in unknowns:
        raise NotImplementedError("The lengths are data-dependent.")
    steps, batch_sizes = pack_padded_sequence(torch.zeros(padded.shape[:2]), lengths, batch_first)
    return padded.new_empty(len(steps), *padded.shape[2:], device=META), batch_sizes


def _grouped_mm(unknowns: Container[Tensor], rows: Tensor, experts: Tensor, *_: Any) -> Any:
    # The meta kernel knows only the GPU's dtypes and alignments.
    if rows.dim() != 2 or experts.dim() != 3 or rows.shape[1] != experts.shape[1]:
        return None
    return rows.new_empty(len(rows), experts.shape[2], device=META)


def _sparse_addmm(unknowns: Container[Tensor], *operands: Tensor, **_: Any) -> Any:
    return aten.addmm(*(_Layout.of(operand).blank() for operand in operands))


def _always_true(unknowns: Container[Tensor], condition: Tensor) -> Tensor:
    # Only torch's own argument checks use this, as in torch.distributions. They decide no path.
    return torch.ones((), dtype=torch.bool, device="cpu")


# Ops whose meta kernel refuses what can be answered. A rule returns None to leave it to the kernel.
RULES: dict[str, Callable[..., Any]] = {
    "aten::_is_all_true": _always_true,
    "aten::index.Tensor": _index,
    "aten::masked_select": _masked_select,
    "aten::_pack_padded_sequence": _pack,
    "aten::_grouped_mm": _grouped_mm,
    "aten::_sparse_addmm": _sparse_addmm,
}
