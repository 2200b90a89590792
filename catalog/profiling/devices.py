"""What each device's kernels allocate, where a run on blanks does not show it.

The CPU's kernels have scratch memory. A run without weights is made to allocate as a GPU would:

| On a GPU                                          | On the CPU                                 |
|---------------------------------------------------|--------------------------------------------|
| Attention is fused, and keeps no scores           | Not with dropout, or values of other width |
| Dropout keeps a mask of one byte for each element | It keeps a float for each                  |
| Autocast runs norms and softmax in float32        | It leaves them in 16 bits                  |
"""

from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from catalog.tracer.weightless.kernels import has_channels_last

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
# oneDNN works on blocks of as many channels as a vector register holds.
_BLOCK = 16 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 8


class Scratch(NamedTuple):
    """The bytes that a kernel takes for a while, in the order in which it asks for them."""

    # Copies of its operands, and then a first form of its result.
    operands: int = 0
    result: int = 0
    # What it takes once those are freed.
    afterwards: int = 0


def _padded(channels: int) -> int:
    return channels + -channels % _BLOCK


def _blocked(tensor: Tensor) -> int:
    """oneDNN copies an image into blocks of channels, unless it has few or they are last."""
    channels = tensor.shape[1]
    if channels < 4 or has_channels_last(tensor):
        return 0
    return tensor.nbytes // channels * _padded(channels)


def _blocked_gradient(weight: Tensor, image: Tensor, groups: int) -> int:
    """With channels last, a weight's gradient has whole blocks for each group.

    So that of a depthwise 7x7 takes 256 times its size. Only up to 3x3 has a kernel of its own.
    """
    outputs, inputs = len(weight) // groups, weight.shape[1]
    is_small_depthwise = outputs == inputs == 1 and weight.shape[-1] <= 3
    if groups == 1 or is_small_depthwise or not has_channels_last(image):
        return weight.nbytes
    return weight.nbytes // (outputs * inputs) * _padded(outputs) * _padded(inputs)


def _uses_onednn(image: Tensor, weight: Tensor, options: Any) -> bool:
    """Follow torch's own choice. `options` are from `stride` to `groups`."""
    stride, _, dilation, transposed, _, groups = options
    onednn: Any = torch.backends.mkldnn
    if (
        transposed
        or image.dtype is not torch.float32
        or not (onednn.is_available() and onednn.enabled)
    ):
        return False
    window = weight.shape[2:]
    is_product = max(*stride, *dilation, *window) == 1
    if is_product and len(image) < 16 and torch.get_num_threads() == 1:
        return False
    return groups > 1 or min(window) > 3 or len(image) > 1 or image.numel() > 20480


def _convolution(args: Any, result: Tensor) -> Scratch:
    image, weight = args[:2]
    if not _uses_onednn(image, weight, args[3:9]):
        return Scratch()
    if not _blocked(result):
        return Scratch(result=weight.nbytes)
    return Scratch(_blocked(image) + weight.nbytes, _blocked(result))


def _convolution_backward(args: Any, results: Any) -> Scratch:
    gradient, image, weight = args[:3]
    if not _uses_onednn(image, weight, args[4:10]):
        return Scratch()
    for_image, for_weight, _ = args[10]
    copied = 0
    if has_channels_last(gradient) and not any(map(has_channels_last, (image, weight))):
        # It is first copied into the image's layout.
        gradient = torch.empty(gradient.shape, dtype=gradient.dtype, device="meta")
        copied = gradient.nbytes
    blocks = _blocked(gradient) + _blocked(image) + _blocked_gradient(weight, image, args[9])
    afterwards = copied + blocks if for_weight else 0
    if not for_image:
        return Scratch(afterwards=afterwards)
    return Scratch(_blocked(gradient) + weight.nbytes, copied + _blocked(image), afterwards)


def _padding_mask(args: Any, scores: Tensor) -> Scratch:
    is_padding = args[3:] == (1,)
    return Scratch(result=scores.numel() if is_padding else 0)


# By kernel. Each takes the arguments and the result.
ScratchTable = dict[str, Callable[[Any, Any], Scratch]]
CPU_SCRATCH: ScratchTable = {
    "aten::convolution": _convolution,
    "aten::convolution_backward": _convolution_backward,
    # Attention that is not fused looks for fully masked rows, with one byte for each score.
    "aten::_safe_softmax": lambda args, scores: Scratch(result=scores.numel()),
}
# An encoder that drops padding makes its mask again, with one byte for each score.
NESTED_SCRATCH: ScratchTable = {"aten::_masked_softmax": _padding_mask}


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
    return _FusedAttention.apply(query, key, value, attn_mask)  # type: ignore[no-any-return]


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
