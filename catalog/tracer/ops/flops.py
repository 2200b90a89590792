"""FLOP formulas: two for each multiply-add of a matrix product. Torch's own fill in the rest."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils.flop_counter import flop_registry

from catalog.tracer import _torch
from catalog.tracer.containers import Args, Kwargs
from catalog.tracer.ops.free import is_free, qualified

# Takes an op's arguments and result. None means that it does not cover them.
Formula = Callable[[Args, Kwargs, Any], int | None]

_FORMULAS: dict[str, Formula] = {}


def formula_for(op: Any) -> Formula | int | None:
    """Return a formula, or 0 for an op that is known to be free, or None for an unknown one."""
    if own := _FORMULAS.get(_torch.schema_of(op).name):
        return own
    if op.overloadpacket in flop_registry:
        return partial(_from_torch, flop_registry[op.overloadpacket])
    return 0 if is_free(op) else None


def count_flops(formula: Formula, args: Args, kwargs: Kwargs, result: Any) -> int | None:
    try:
        flops = formula(args, kwargs, result)
    except Exception:  # A formula may not cover every layout, and must not fail the model.
        return None
    return flops if type(flops) is int else None  # A jagged size is symbolic.


def _from_torch(formula: Callable[..., int], args: Args, kwargs: Kwargs, result: Any) -> int:
    # The registered wrapper turns tensors into shapes with a pytree, at ten times the cost.
    on_shapes = getattr(formula, "__wrapped__", None)
    if on_shapes is None or kwargs or not isinstance(result, Tensor):
        return formula(*args, **kwargs, out_val=result)
    shapes = [argument.shape if isinstance(argument, Tensor) else argument for argument in args]
    return on_shapes(*shapes, out_shape=result.shape)  # type: ignore[no-any-return]


def _counts(**names: str) -> Callable[[Callable[..., int | None]], Callable[..., int | None]]:
    """Register a function of an op's result and positional arguments that gives multiply-adds."""

    def register(multiply_adds: Callable[..., int | None]) -> Callable[..., int | None]:
        def formula(args: Args, _: Kwargs, result: Any) -> int | None:
            count = multiply_adds(result, *args)
            return None if count is None else 2 * count

        _FORMULAS.update(dict.fromkeys(qualified(**names), formula))
        return multiply_adds

    return register


def _is_sparse(tensor: Tensor) -> bool:
    return tensor.layout is not torch.strided and not (tensor.is_nested or tensor.is_mkldnn)


def _entries(tensor: Tensor) -> int:
    return (_torch.sparse_values(tensor) if _is_sparse(tensor) else tensor).numel()


@_counts(
    aten="mm bmm matmul mv dot vdot hspmm _int_mm _scaled_mm _sparse_mm "
    "_sparse_sparse_matmul _sparse_mm_reduce_impl",
    quantized="matmul",
)
def _product(out: Any, a: Tensor, b: Tensor, *_: Any) -> int | None:
    out = out if isinstance(out, Tensor) else out[0]
    if a.layout is b.layout is torch.strided and not (a.is_nested or b.is_nested):
        return out.numel() * a.shape[-1]  # type: ignore[no-any-return]
    if a.is_nested and b.is_nested:
        pairs = zip(a.unbind(), b.unbind(), strict=True)
        return sum(left.numel() * right.shape[-1] for left, right in pairs)
    if _is_sparse(a) and _is_sparse(b):
        if a.dim() != 2:
            return None
        # Each entry of a column of `a` meets each entry of that row of `b`.
        columns, rows = (m.to_sparse_coo().coalesce().indices()[d] for m, d in ((a, 1), (b, 0)))
        return int(rows.bincount(minlength=b.shape[0])[columns].sum())
    if _is_sparse(b) or b.is_nested:
        return _entries(b) * (a.size(-2) if a.dim() > 1 else 1)
    return _entries(a) * (b.size(-1) if b.dim() > 1 else 1)


@_counts(aten="addmm addmm_ baddbmm baddbmm_ addmv addmv_ sspaddmm _addmm_activation _sparse_addmm")
def _added_product(out: Tensor, _added: Tensor, a: Tensor, b: Tensor, *_: Any) -> int | None:
    return _product(out, a, b)


@_counts(aten="addbmm addbmm_")
def _summed_products(_out: Tensor, _added: Tensor, a: Tensor, b: Tensor) -> int:
    return a.numel() * b.shape[-1]


@_counts(aten="sparse_sampled_addmm")
def _sampled_product(out: Tensor, _pattern: Tensor, a: Tensor, _b: Tensor) -> int:
    return _entries(out) * a.shape[-1]


@_counts(aten="addr addr_")
def _outer_product(out: Tensor, *_: Any) -> int:
    return out.numel()


@_counts(
    aten="linear mkldnn_linear _weight_int8pack_mm _weight_int4pack_mm _weight_int4pack_mm_for_cpu "
    "_weight_int4pack_mm_with_scales_and_zeros _dyn_quant_matmul_4bit _mixed_dtypes_linear",
    quantized="linear linear_relu linear_leaky_relu linear_tanh linear_dynamic linear_relu_dynamic "
    "linear_dynamic_fp16 linear_relu_dynamic_fp16 linear_dynamic_fp16_unpacked_weight",
    onednn="qlinear_pointwise linear_dynamic_fp16 linear_relu_dynamic_fp16",
)
def _linear(out: Tensor, x: Tensor, weight: Any, *_: Any) -> int:
    """The weight may be packed, so its size comes from the input and the result."""
    if isinstance(weight, Tensor) and _is_sparse(weight):
        return _entries(weight) * (x.numel() // x.size(-1))
    return _entries(x) * out.size(-1)


@_counts(aten="_grouped_mm _scaled_grouped_mm", transformers="grouped_mm_fallback")
def _grouped_product(_out: Tensor, a: Tensor, b: Tensor, *_: Any) -> int:
    """Each row goes to one group, so the count needs no values, and holds without weights."""
    groups = a.shape[0] if a.dim() == b.dim() == 3 else 1
    return groups * a.shape[-2] * a.shape[-1] * b.shape[-1]


@_counts(aten="_cdist_forward _euclidean_dist _pdist_forward")
def _distances(out: Tensor, points: Tensor, *_: Any) -> int:
    return out.numel() * points.shape[-1]


@_counts(aten="linalg_solve_triangular")
def _triangular_solve(out: Tensor, matrix: Tensor, *_: Any) -> int:
    """Substitution uses each entry off the diagonal once for each right-hand side."""
    return out.numel() * (matrix.shape[-1] - 1) // 2


@_counts(aten="_trilinear")
def _trilinear(_out: Tensor, *args: Any) -> int:
    """One for each term of the sum, so a bilinear layer uses each weight once for a row."""
    shapes = [list(tensor.shape) for tensor in args[:3]]
    for shape, new_dims in zip(shapes, args[3:6], strict=True):
        for dim in sorted(new_dims):
            shape.insert(dim, 1)
    return math.prod(torch.broadcast_shapes(*shapes))


@_counts(aten="conv_tbc")
def _time_first_convolution(out: Tensor, _x: Tensor, weight: Tensor, *_: Any) -> int:
    return out.numel() * weight.shape[0] * weight.shape[1]


@_counts(
    aten="conv1d conv2d conv3d mkldnn_convolution",
    quantized="conv1d conv1d_relu conv1d_dynamic conv2d conv2d_relu conv2d_dynamic conv2d_add "
    "conv2d_add_relu conv3d conv3d_relu conv3d_dynamic",
    torchvision="deform_conv2d",
)
def _convolution(out: Tensor, _x: Tensor, *args: Any) -> int:
    return out.numel() * _weights_per_channel(args)


@_counts(
    quantized="conv_transpose1d conv_transpose1d_dynamic conv_transpose2d conv_transpose2d_dynamic "
    "conv_transpose3d conv_transpose3d_dynamic"
)
def _transposed_convolution(_out: Tensor, x: Tensor, *args: Any) -> int:
    return x.numel() * _weights_per_channel(args)


def _weights_per_channel(args: Args) -> int:
    packed = [argument for argument in args if isinstance(argument, torch.ScriptObject)]
    weight = packed[0].unpack()[0] if packed else args[0]  # type: ignore[attr-defined]
    return math.prod(weight.shape[1:])


@_counts(aten="scaled_dot_product_attention")
def _attention(_out: Tensor, query: Tensor, key: Tensor, value: Tensor, *_: Any) -> int:
    triples = zip(query.unbind(), key.unbind(), value.unbind(), strict=True)
    return sum(
        q.numel() // q.shape[-1] * k.shape[-2] * (q.shape[-1] + v.shape[-1]) for q, k, v in triples
    )


# Older releases of torch count only the GPU's attention kernels.
@_counts(aten="_scaled_dot_product_flash_attention_for_cpu")
def _fused_attention(_out: Any, query: Tensor, key: Tensor, value: Tensor, *_: Any) -> int:
    return math.prod(query.shape[:-1]) * key.shape[-2] * (query.shape[-1] + value.shape[-1])


@_counts(aten="_scaled_dot_product_flash_attention_for_cpu_backward")
def _fused_attention_backward(
    _out: Any, _grad: Tensor, query: Tensor, key: Tensor, value: Tensor, *_: Any
) -> int:
    """Two products for each of the forward's, and the scores once more."""
    return math.prod(query.shape[:-1]) * key.shape[-2] * (3 * query.shape[-1] + 2 * value.shape[-1])


@_counts(aten="mkldnn_rnn_layer")
def _rnn_layer(
    out: Any, x: Tensor, input_weight: Tensor, state_weight: Tensor, *_: Any
) -> int | None:
    return _rnn(out, x, [input_weight, state_weight])


@_counts(aten="_cudnn_rnn miopen_rnn")
def _rnn(_out: Any, x: Tensor, weights: list[Tensor], *_: Any) -> int:
    return x.numel() // x.shape[-1] * sum(w.numel() for w in weights if w.dim() == 2)


def _packed_rnn(gates: int, out: Any, x: Tensor, *_: Any) -> int:
    """The weights are packed, so their sizes come from the results."""
    width, (cells, _batch, hidden) = out[0].shape[-1], out[1].shape
    directions = width // hidden
    inputs = directions * x.shape[-1] + (cells - directions) * width
    return x.numel() // x.shape[-1] * gates * hidden * (inputs + cells * hidden)  # type: ignore[no-any-return]


def _packed_cell(gates: int, out: Any, x: Tensor, *_: Any) -> int:
    state = out if isinstance(out, Tensor) else out[0]
    return gates * state.numel() * (x.shape[-1] + state.shape[-1])


_counts(aten="quantized_lstm")(partial(_packed_rnn, 4))
_counts(aten="quantized_gru")(partial(_packed_rnn, 3))
_counts(quantized="quantized_lstm_cell_dynamic")(partial(_packed_cell, 4))
_counts(quantized="quantized_gru_cell_dynamic")(partial(_packed_cell, 3))
_counts(quantized="quantized_rnn_relu_cell_dynamic quantized_rnn_tanh_cell_dynamic")(
    partial(_packed_cell, 1)
)
