"""Works out the shapes of an aten op's results, without its values."""

from collections.abc import Callable, Container, Hashable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.utils._pytree import tree_map_only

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
        self._answers: dict[Hashable, Any] = {}

    def run(self, func: OpOverload, args: Any, kwargs: Any) -> Any:
        """Return new results on the meta device, and operands as themselves."""
        operands = operand_tensors((*args, *kwargs.values()))
        question = (func, torch.get_default_dtype(), _frozen(args), _frozen([*kwargs.items()]))
        if question in self._answers:
            return _thawed(self._answers[question], operands)

        stand_ins = {operand: _stand_in(operand) for operand in operands}
        shapes = [operand.shape for operand in operands]
        args, kwargs = tree_map_only(Tensor, stand_ins.__getitem__, (args, kwargs))
        if any(formal.name == "device" and formal.kwarg_only for formal in func._schema.arguments):
            kwargs["device"] = META
        result = func(*args, **kwargs)
        for operand, stand_in in stand_ins.items():
            if operand.shape != stand_in.shape:  # It was an `out=`.
                operand.resize_(stand_in.shape)
        if any(tensor.layout is not torch.strided for tensor in operand_tensors([result])):
            return result

        positions = {stand_ins[operand]: at for at, operand in enumerate(operands)}
        answer = tree_map_only(
            Tensor, lambda t: _Operand(positions[t]) if t in positions else _Layout.of(t), result
        )
        if shapes == [operand.shape for operand in operands]:
            self._answers[question] = answer
        return _thawed(answer, operands)


def _stand_in(tensor: Tensor) -> Tensor:
    return tensor if tensor.is_meta else _Layout.of(tensor).blank()


def _frozen(value: Any) -> Any:
    if isinstance(value, Tensor):
        return _Layout.of(value)
    if isinstance(value, list | tuple):
        return tuple(map(_frozen, value))
    # 1, 1.0 and True are equal, and give different dtypes.
    return type(value), value


def _thawed(answer: Any, operands: list[Tensor]) -> Any:
    if isinstance(answer, _Layout):
        return answer.blank()
    if isinstance(answer, _Operand):
        return operands[answer.position]
    if isinstance(answer, list | tuple):
        items = [_thawed(item, operands) for item in answer]
        return items if isinstance(answer, list) else tuple(items)
    return answer


def _index(unknowns: Container[Tensor], tensor: Tensor, indices: list[Tensor | None]) -> Any:
    masks = {at for at in indices if at is not None and at.dtype in (torch.bool, torch.uint8)}
    if not masks or any(mask in unknowns for mask in masks):
        return None
    positions: list[Tensor | None] = []
    for index in indices:
        positions += index.nonzero().unbind(1) if index is not None and index in masks else [index]
    return aten.index.Tensor(*tree_map_only(Tensor, _stand_in, (tensor, positions)))


def _masked_select(unknowns: Container[Tensor], tensor: Tensor, mask: Tensor) -> Any:
    if mask in unknowns:
        return None
    count = int(mask.expand(torch.broadcast_shapes(tensor.shape, mask.shape)).sum())
    return tensor.new_empty(count, device=META)


def _pack(unknowns: Container[Tensor], padded: Tensor, lengths: Tensor, batch_first: bool) -> Any:
    if lengths in unknowns:
        raise NotImplementedError("The lengths are data-dependent.")
    steps, batch_sizes = aten._pack_padded_sequence(
        torch.zeros(padded.shape[:2]), lengths, batch_first
    )
    return padded.new_empty(len(steps), *padded.shape[2:], device=META), batch_sizes


def _grouped_mm(unknowns: Container[Tensor], rows: Tensor, experts: Tensor, *_: Any) -> Any:
    # The meta kernel knows only the GPU's dtypes and alignments.
    if rows.dim() != 2 or experts.dim() != 3 or rows.shape[1] != experts.shape[1]:
        return None
    return rows.new_empty(len(rows), experts.shape[2], device=META)


def _sparse_addmm(unknowns: Container[Tensor], *operands: Tensor, **_: Any) -> Any:
    return aten.addmm(*(_Layout.of(operand).blank() for operand in operands))


def _passes(unknowns: Container[Tensor], condition: Tensor) -> Tensor:
    # Only torch's own argument checks use this, as in torch.distributions. They decide no path.
    return torch.ones((), dtype=torch.bool, device="cpu")


# Ops whose meta kernel refuses what can be answered. A rule returns None to leave it to the kernel.
RULES: dict[str, Callable[..., Any]] = {
    "aten::_is_all_true": _passes,
    "aten::index.Tensor": _index,
    "aten::masked_select": _masked_select,
    "aten::_pack_padded_sequence": _pack,
    "aten::_grouped_mm": _grouped_mm,
    "aten::_sparse_addmm": _sparse_addmm,
}
