"""Remembers what each op makes of fakes. A model repeats itself, and torch's own cache is slow."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import torch
from torch import Tag, Tensor

from catalog.profiling._torch import Fakes, Layout, is_fake, layout_of


class _Result(NamedTuple):
    layout: Layout
    # The operand whose memory it shares, or that it is. With None, it has `bytes` of its own.
    operand: int | None
    is_operand: bool
    bytes: int


class FakeCache:
    def __init__(self, fakes: Fakes) -> None:
        self._fakes = fakes
        self._known: dict[Hashable, tuple[type, list[_Result | None]]] = {}

    def run(self, func: Any, args: Any, kwargs: Any, operands: list[Tensor]) -> Any:
        """Run an op whose operands are all fakes."""
        try:
            key = _key(func, args, kwargs)
            found = self._known.get(key)
        except (TypeError, RuntimeError):  # An argument has no hash, or a tensor no strides.
            return func(*args, **kwargs)
        if found is not None:
            kind, results = found
            made = [result and self._make(result, operands) for result in results]
            return kind(made) if kind in (tuple, list) else made[0]
        result = func(*args, **kwargs)
        outputs = result if type(result) in (tuple, list) else [result]
        changes_layout = Tag.inplace_view in func.tags or key != _key(func, args, kwargs)
        if not changes_layout and all(t is None or _is_plain(t) for t in outputs):
            described = [None if t is None else _describe(t, operands) for t in outputs]
            own = [t.untyped_storage() for t, d in zip(outputs, described, strict=True) if d]
            # Results that share new memory with each other cannot be made one by one.
            if func.is_view or len(set(map(id, own))) == len(own):
                self._known[key] = (type(result), described)
        return result

    def _make(self, result: _Result, operands: list[Tensor]) -> Tensor:
        if result.operand is None:
            return self._fakes.make(
                result.layout, torch.UntypedStorage(result.bytes, device="meta")
            )
        operand = operands[result.operand]
        if result.is_operand:
            return operand
        return self._fakes.make(result.layout, operand.untyped_storage())


def _is_plain(value: Any) -> bool:
    is_dense = isinstance(value, Tensor) and is_fake(value) and value.layout is torch.strided
    return is_dense and not value.is_complex() and not value.is_neg()


def _describe(tensor: Tensor, operands: list[Tensor]) -> _Result:
    storage = tensor.untyped_storage()
    shared = next((at for at, o in enumerate(operands) if o.untyped_storage() is storage), None)
    is_operand = shared is not None and operands[shared] is tensor
    return _Result(layout_of(tensor), shared, is_operand, storage.nbytes())


def _key(func: Any, args: Any, kwargs: Any) -> Hashable:
    return func, torch.get_default_dtype(), _frozen(args), _frozen(tuple(kwargs.items()))


def _frozen(value: Any) -> Any:
    if isinstance(value, Tensor):
        return layout_of(value)
    if isinstance(value, list | tuple):
        return tuple(map(_frozen, value))
    # 1, 1.0 and True are equal, and give different dtypes.
    return type(value), value
