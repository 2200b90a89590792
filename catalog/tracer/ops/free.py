"""The ops that are known to hold no matrix product, and so count as zero FLOPs.

Torch's tags cover views and most elementwise ops. Any op that has no tag, no entry here and no
formula is unknown.
"""

from typing import Any

from torch import Tag

from catalog.tracer import _torch
from catalog.tracer.ops.functions import overloads_of


def qualified(**names_by_namespace: str) -> frozenset[str]:
    """Turn `aten="mm bmm"` into {"aten::mm", "aten::bmm"}.

    Tables name their ops as the dispatcher does, so they hold for releases that lack some.
    """
    return frozenset(
        f"{namespace}::{name}"
        for namespace, names in names_by_namespace.items()
        for name in names.split()
    )


_FREE_TAGS = {getattr(Tag, name, None) for name in ("pointwise", "reduction", "view_copy")}

_CREATION = """
    arange bartlett_window blackman_window empty empty_like empty_permuted empty_quantized
    empty_strided eye fft_fftfreq fft_rfftfreq from_file full full_like hamming_window hann_window
    kaiser_window lift lift_fresh linspace logspace new_empty new_empty_strided new_full new_ones
    new_zeros ones ones_like range scalar_tensor tril_indices triu_indices zeros zeros_like fill
    zero _efficientzerotensor _empty_affine_quantized _empty_per_channel_affine_quantized
    _new_zeros_with_same_feature_meta
"""
_RANDOM = """
    bernoulli binomial cauchy dropout exponential geometric log_normal multinomial native_dropout
    normal normal_functional poisson rand rand_like randint randint_like randn randn_like random
    randperm uniform _fused_dropout _sample_dirichlet _standard_gamma _standard_gamma_grad
    _dirichlet_grad _cudnn_init_dropout_state
"""
_MOVEMENT = """
    as_strided_scatter block_diag cat channel_shuffle col2im complex constant_pad_nd copy diag_embed
    diagonal_scatter embedding embedding_renorm flip gather im2col index index_add index_copy
    index_fill index_put index_reduce index_select masked_fill masked_scatter masked_select
    native_channel_shuffle nonzero nonzero_static pad pixel_shuffle pixel_unshuffle put
    reflection_pad1d reflection_pad2d reflection_pad3d repeat repeat_interleave replication_pad1d
    replication_pad2d replication_pad3d resize resize_as roll rot90 scatter scatter_add
    scatter_reduce select_scatter set slice_scatter stack take tril triu type_as unsafe_split
    unsafe_split_with_sizes item lu_unpack _chunk_cat _copy_from _index_put_impl_ _lazy_clone
    _local_scalar_dense _pack_padded_sequence _pin_memory _reshape_copy _stack _to_copy
    _unsafe_index _unsafe_index_put _unsafe_masked_index _unsafe_masked_index_put_accumulate
    _cudnn_rnn_flatten_weight
"""
_ELEMENTWISE = """
    abs acos add addcdiv addcmul asin atan ceil celu clamp_max clamp_min clone cos cosh div elu eq
    erf erfc exp expm1 floor floor_divide frac ge gelu glu gt hardshrink hardsigmoid hardswish
    hardtanh isin le leaky_relu lerp lgamma linalg_cross log log10 log1p log2 log_sigmoid_forward lt
    maximum minimum mish mul ne neg polar pow reciprocal round rrelu_with_noise
    rrelu_with_noise_functional rsqrt rsub sigmoid sign sin sinh softplus softshrink sqrt sub tan
    tanh threshold trunc where __ilshift__ __irshift__ __lshift__ __rshift__ _add_relu
    _conj_physical _masked_scale _prelu_kernel _thnn_fused_gru_cell _thnn_fused_lstm_cell
    _transform_bias_rescale_qkv
"""
_REDUCTION = """
    all allclose amax amin aminmax any argmax argmin argsort bincount bucketize count_nonzero cummax
    cummin cumprod cumsum dist equal hash_tensor histc histogram kthvalue linalg__powsum
    linalg_vector_norm logcumsumexp logsumexp max mean median min mode nanmedian nansum native_norm
    norm prod renorm searchsorted segment_reduce sort std std_mean sum topk trace unique_consecutive
    unique_dim unique_dim_consecutive var var_mean _aminmax _cummax_helper _cummin_helper
    _embedding_bag _embedding_bag_forward_only _histogramdd_bin_edges _histogramdd_from_bin_cts
    _histogramdd_from_bin_tensors _logcumsumexp _unique _unique2
"""
_NORMALISATION = """
    batch_norm batch_norm_elemt batch_norm_gather_stats batch_norm_gather_stats_with_counts
    batch_norm_stats batch_norm_update_stats cudnn_batch_norm group_norm layer_norm log_softmax
    miopen_batch_norm native_batch_norm native_group_norm native_layer_norm rms_norm softmax
    _batch_norm_no_update _batch_norm_with_update _batch_norm_with_update_functional _fused_rms_norm
    _log_softmax _masked_softmax _native_batch_norm_legit _native_batch_norm_legit_functional
    _native_batch_norm_legit_no_training _safe_softmax _softmax _weight_norm_interface
"""
_RESAMPLING = """
    adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d adaptive_max_pool2d
    adaptive_max_pool3d affine_grid_generator avg_pool1d avg_pool2d avg_pool3d
    cudnn_affine_grid_generator cudnn_grid_sampler fractional_max_pool2d fractional_max_pool3d
    grid_sampler_2d grid_sampler_3d max_pool2d max_pool2d_with_indices max_pool3d_with_indices
    max_unpool2d max_unpool3d mkldnn_adaptive_avg_pool2d mkldnn_max_pool2d mkldnn_max_pool3d
    upsample_bicubic2d upsample_bilinear2d upsample_linear1d upsample_nearest1d upsample_nearest2d
    upsample_nearest3d upsample_trilinear3d _adaptive_avg_pool2d _adaptive_avg_pool3d
    _upsample_bicubic2d_aa _upsample_bilinear2d_aa _upsample_inter_area2d _upsample_lanczos2d_aa
    _upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d
"""
_LOSSES = """
    binary_cross_entropy binary_cross_entropy_with_logits huber_loss miopen_ctc_loss mse_loss
    multi_margin_loss multilabel_margin_loss_forward nll_loss2d_forward nll_loss_forward
    smooth_l1_loss soft_margin_loss _ctc_loss _cudnn_ctc_loss
"""
_LAYOUTS = """
    copy_sparse_to_sparse dequantize fake_quantize_per_channel_affine_cachemask int_repr
    fake_quantize_per_tensor_affine_cachemask q_per_channel_axis q_per_channel_scales
    q_per_channel_zero_points quantize_per_channel quantize_per_tensor quantize_per_tensor_dynamic
    quantized_batch_norm quantized_max_pool1d quantized_max_pool2d quantized_max_pool3d
    resize_as_sparse sparse_compressed_tensor sparse_coo_tensor sparse_mask sparse_resize
    sparse_resize_and_clear to_mkldnn to_padded_tensor _coalesce _coalesced
    _convert_indices_from_coo_to_csr _convert_indices_from_csr_to_coo
    _fake_quantize_learnable_per_channel_affine _fake_quantize_learnable_per_tensor_affine
    _fake_quantize_per_tensor_affine_cachemask_tensor_qparams _fused_moving_avg_obs_fq_helper
    _jagged_to_padded_dense_forward _make_per_channel_quantized_tensor _nested_from_padded
    _make_per_tensor_quantized_tensor _nested_from_padded_tensor _nested_get_jagged_dummy
    _nested_get_lengths _nested_get_max_seqlen _nested_get_min_seqlen _nested_get_offsets
    _nested_get_ragged_idx _nested_tensor_from_mask _nested_tensor_from_mask_left_aligned
    _nested_tensor_from_tensor_list _nested_tensor_size _nested_tensor_storage_offsets
    _nested_tensor_strides _padded_dense_to_jagged_forward _sparse_compressed_tensor_with_dims
    _sparse_coo_tensor_with_dims _sparse_coo_tensor_with_dims_and_tensors _sparse_log_softmax
    _sparse_softmax _sparse_sum _to_dense _to_sparse _to_sparse_bsc _to_sparse_bsr _to_sparse_csc
    _to_sparse_csr
"""
_CHECKS = """
    sym_constrain_range sym_constrain_range_for_size _assert_async _assert_scalar
    _assert_tensor_metadata _is_all_true _is_any_true _linalg_check_errors _print
    _validate_compressed_sparse_indices
"""
# Those that are not named after an op above.
_TRAINING = """
    embedding_dense_backward log_sigmoid_backward multilabel_margin_loss_backward nll_loss_backward
    nll_loss2d_backward select_backward slice_backward diagonal_backward unfold_backward
    _embedding_bag_dense_backward _log_softmax_backward_data _softmax_backward_data _fused_adagrad
    _fused_adam _fused_adamw _fused_sgd _amp_foreach_non_finite_check_and_unscale _amp_update_scale
    _thnn_fused_lstm_cell_backward_impl
"""
_FREE = qualified(
    aten=_CREATION + _RANDOM + _MOVEMENT + _ELEMENTWISE + _REDUCTION + _NORMALISATION + _RESAMPLING
    + _LOSSES + _LAYOUTS + _CHECKS + _TRAINING,
    quantized="""
        add add_relu add_scalar add_scalar_relu batch_norm batch_norm1d batch_norm1d_relu
        batch_norm2d batch_norm2d_relu batch_norm3d batch_norm3d_relu cat cat_relu celu clamp
        dropout elu embedding_4bit embedding_bag_4bit embedding_bag_byte embedding_byte group_norm
        hardswish instance_norm layer_norm leaky_relu linear_unpack max_pool1d max_pool2d mul
        mul_relu mul_scalar mul_scalar_relu prelu relu6 sigmoid softmax threshold
    """,
    quantized_decomposed="""
        choose_qparams dequantize_per_channel dequantize_per_tensor quantize_per_channel
        quantize_per_tensor
    """,
    torchvision="nms ps_roi_align ps_roi_pool roi_align roi_pool",
)  # fmt: skip
_COLLECTIVES = ("c10d", "_c10d_functional", "_c10d_functional_autograd", "_dtensor")


# Each entry stands for its in-place, gradient and list variants too.
_VARIANTS = ("{}", "{}_", "{}_backward", "_foreach_{}", "_foreach_{}_")
_FREE_WITH_VARIANTS = frozenset(
    f"{namespace}::{variant.format(name)}"
    for namespace, name in (entry.split("::") for entry in _FREE)
    for variant in _VARIANTS
)


def is_free(op: Any) -> bool:
    if op.namespace in _COLLECTIVES or _torch.schema_of(op).name in _FREE_WITH_VARIANTS:
        return True
    return any(not _FREE_TAGS.isdisjoint(other.tags) for other in overloads_of(op.overloadpacket))
