"""Makes a run without weights allocate as it would on a CUDA GPU, where that differs from the CPU.

| On a GPU                                          | On the CPU                                 |
|---------------------------------------------------|--------------------------------------------|
| Attention is fused, and keeps no scores           | Not with dropout, or values of other width |
| Dropout keeps a mask of one byte for each element | It keeps a float for each                  |
| Autocast runs norms and softmax in float32        | It leaves them in 16 bits                  |
"""

from collections.abc import Callable
from types import FunctionType
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_FLOAT32_UNDER_AUTOCAST = {
    getattr(owner, name)
    for owner in (torch, Tensor, functional)
    for name in (
        *("softmax", "log_softmax", "layer_norm", "group_norm", "normalize", "softplus", "norm"),
        *("exp", "log", "pow", "__pow__", "rsqrt", "reciprocal", "sum", "cumsum", "interpolate"),
    )
    if hasattr(owner, name)
}
_HALF = (torch.float16, torch.bfloat16)


class GpuKernels(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func in _FLOAT32_UNDER_AUTOCAST and torch.is_autocast_enabled("cpu"):
            args = [a.float() if isinstance(a, Tensor) and a.dtype in _HALF else a for a in args]
        return _REPLACED.get(func, func)(*args, **(kwargs or {}))


class _FusedAttention(torch.autograd.Function):
    """Allocates what the flash and memory-efficient kernels do, and computes nothing."""

    @staticmethod
    def forward(ctx: Any, query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None) -> Tensor:
        batch, heads, length, _ = query.shape
        result = query.new_empty(batch, length, heads, value.shape[-1])
        row_sums = query.new_empty(batch, heads, length, dtype=torch.float32)
        result = result.transpose(1, 2).detach()
        ctx.save_for_backward(query, key, value, bias, result, row_sums)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        query, key, value, bias, _, _ = ctx.saved_tensors
        batch, heads, length, _ = query.shape
        gradients = [torch.empty_like(tensor) for tensor in (query, key, value)]
        # The query's gradient is summed in float32, and shared heads get one for each query head.
        scratch = (
            [query.new_empty(query.shape, dtype=torch.float32)] if query.dtype in _HALF else []
        )
        if key.shape[1] != heads:
            scratch += [query.new_empty(batch, heads, *t.shape[2:]) for t in (key, value)]
        if bias is None or not ctx.needs_input_grad[3]:
            return *gradients, None
        return *gradients, query.new_empty(batch, heads, length, key.shape[2]).sum_to_size(
            bias.shape
        )


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    *rest: Any,
    **more: Any,
) -> Tensor:
    is_fused = query.dim() == 4 and query.dtype is not torch.float64 and query.shape[0] == len(key)
    if not is_fused or type(query) is Tensor:  # A plain tensor's values are known, and may be read.
        return functional.scaled_dot_product_attention(query, key, value, attn_mask, *rest, **more)
    if torch.is_autocast_enabled("cpu"):
        query, key, value = (t.to(torch.get_autocast_dtype("cpu")) for t in (query, key, value))
    if attn_mask is not None and attn_mask.dtype is torch.bool:
        attn_mask = query.new_empty(attn_mask.shape)  # The kernels take a mask as numbers to add.
    elif attn_mask is not None:
        attn_mask = attn_mask.to(query.dtype)
    return _FusedAttention.apply(query, key, value, attn_mask)  # type: ignore[no-any-return,no-untyped-call]


def _dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    if training and 0 < p < 1 and not inplace:
        return torch.native_dropout(input, p, True)[0]
    return functional.dropout(input, p, training, inplace)


def _with_gpu_kernels(function: Any) -> Callable[..., Any]:
    """A mode does not see what a function of torch calls, so copy it with those names replaced."""
    names = {"scaled_dot_product_attention": _attention, "dropout": _dropout}
    return FunctionType(
        function.__code__, function.__globals__ | names, None, function.__defaults__
    )


_REPLACED: dict[Any, Callable[..., Any]] = {
    functional.scaled_dot_product_attention: _attention,
    functional.dropout: _dropout,
    functional.multi_head_attention_forward: _with_gpu_kernels(
        functional.multi_head_attention_forward
    ),
}
