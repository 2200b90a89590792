"""Quantizes a transformers model that was built from its config, as `quantization_config` says.

torchao quantizes on any device, so it does its own formats. The other libraries need a GPU, a
kernel from the hub or a calibrated checkpoint. Their formats are the rows of `_FORMATS`, and a
`QuantizedWeight` stands for each matrix.
"""

import math
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from catalog.errors import InvalidInput
from catalog.sources.extras import import_extra

aten = torch.ops.aten
Fields = dict[str, Any]

# What `--quantize` puts in the config: torchao's weight-only formats, with its defaults.
OPTIONS: dict[str, Fields] = {
    name: {
        "quant_method": "torchao",
        "quant_type": {"default": {"_type": config, "_version": 2, "_data": {}}},
    }
    for name, config in (("int8", "Int8WeightOnlyConfig"), ("int4", "Int4WeightOnlyConfig"))
}
# Brings random bytes to the size of freshly initialised weights.
_BYTE_SCALE = 0.02 / 74


class QuantizedWeight(Tensor):
    """A frozen matrix that takes the bytes of a quantized one, and holds random values.

    It has the dense shape. An op that reads it gets a dense copy, which is freed afterwards, so
    autograd keeps only the packed bytes. A 256 x 256 GPTQ matrix of 4 bits in groups of 128 has
    `stored_dtype` "uint4", and a `packed` of 32,768 bytes plus 2,304 for scales and indexes.
    """

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]
    packed: Tensor
    stored_dtype: str
    # The elements of the whole matrix, of which this may be a view.
    count: int

    def __new__(cls, like: Tensor, packed: Tensor, stored_dtype: str, count: int) -> Self:
        layout = (like.shape, like.stride(), like.storage_offset())
        made = Tensor._make_wrapper_subclass(cls, *layout, dtype=like.dtype, device=packed.device)
        made.packed, made.stored_dtype, made.count = packed, stored_dtype, count
        return made

    def __repr__(self) -> str:  # type: ignore[override]
        return f"QuantizedWeight({self.stored_dtype}, {list(self.shape)})"

    def __tensor_flatten__(self) -> tuple[list[str], Any]:
        return ["packed"], (self.dtype, self.storage_offset(), self.stored_dtype, self.count)

    @classmethod
    def __tensor_unflatten__(cls, inner: Any, context: Any, shape: Any, stride: Any) -> Self:
        dtype, offset, stored_dtype, count = context
        with torch._C._DisableTorchDispatch():
            like = torch.empty(count, dtype=dtype, device="meta").as_strided(shape, stride, offset)
        return cls(like, inner["packed"], stored_dtype, count)

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs, first = kwargs or {}, args[0]
        if isinstance(first, cls):
            if func.is_view:
                with torch._C._DisableTorchDispatch():
                    whole = torch.empty(first.count, dtype=first.dtype, device="meta")
                    views = func(first._view_of(whole), *args[1:], **kwargs)
                return tree_map_only(Tensor, partial(first._like, packed=first.packed), views)
            keeps_dtype = kwargs.get("dtype") in (None, first.dtype)
            if func in (aten.clone.default, aten._to_copy.default) and keeps_dtype:
                return first._like(first, first.packed.to(kwargs.get("device"), copy=True))
            if func is aten.copy_.default and isinstance(args[1], cls):
                first.packed.copy_(args[1].packed)
                return first
            if func._schema.is_mutable:
                raise InvalidInput(f"The model writes to a quantized weight, with {func}.")
        args, kwargs = tree_map_only(cls, cls._dense, (args, kwargs))
        return func(*args, **kwargs)

    def _like(self, like: Tensor, packed: Tensor) -> "QuantizedWeight":
        return QuantizedWeight(like, packed, self.stored_dtype, self.count)

    def _view_of(self, whole: Tensor) -> Tensor:
        return whole.as_strided(self.shape, self.stride(), self.storage_offset())

    def _dense(self) -> Tensor:
        repeats = math.ceil(self.count / len(self.packed))
        values = self.packed[: math.ceil(self.count / repeats)].expand(repeats, -1).to(self.dtype)
        return self._view_of(values.sub_(127.5).mul_(_BYTE_SCALE))


class _Matrix(NamedTuple):
    """A weight that could be quantized. Stacked experts count as rows."""

    # The path of the module that owns it, and its name there.
    path: str
    name: str
    rows: int
    columns: int
    # The bytes of one of its floats.
    itemsize: int
    is_expert: bool

    def groups(self, size: int | None) -> int:
        """How many runs of `size` inputs share a scale. Without a size, a whole row does."""
        return self.rows * (math.ceil(self.columns / size) if size and size > 0 else 1)

    def blocks(self, size: list[int] | None) -> int:
        return math.ceil(self.rows / size[0]) * math.ceil(self.columns / size[1]) if size else 1


class _Format(NamedTuple):
    dtype: str
    bits: int
    # The bytes of a matrix's scales, zero points and indexes.
    overhead: Callable[[_Matrix], float]
    applies: Callable[[_Matrix], bool]


def quantizer(model: Any, fields: Fields, *, keep_values: bool) -> Callable[[], None]:
    """Choose the layers now, and return the function that quantizes them in place.

    That runs last, when adapters have renamed the layers and the weights are on their device.
    `keep_values` says that the model has weights from a file.
    """
    method = method_of(fields)
    if method == "torchao" and _torchao_config(fields).get("_type") != "Int4WeightOnlyConfig":
        return _torchao(model, fields)
    if method not in _FORMATS:
        raise _unknown(f"the method {method!r}")
    if keep_values:
        raise needs_kernels(fields)
    stored = _FORMATS[method](model, fields)
    chosen = [(model.get_submodule(m.path), m) for m in _matrices(model) if stored.applies(m)]
    if not chosen:
        raise _no_layer(model, method)

    def quantize() -> None:
        for module, matrix in chosen:
            weight = getattr(module, matrix.name)
            size = math.ceil(weight.numel() * stored.bits / 8 + stored.overhead(matrix))
            packed = torch.randint(256, (size,), dtype=torch.uint8, device=weight.device)
            quantized = QuantizedWeight(weight.contiguous(), packed, stored.dtype, weight.numel())
            setattr(module, matrix.name, nn.Parameter(quantized, requires_grad=False))

    return quantize


def method_of(fields: Fields) -> str:
    # Early checkpoints of bitsandbytes name no method.
    if fields.get("load_in_4bit") or fields.get("load_in_8bit"):
        return "bitsandbytes"
    return str(fields.get("quant_method")).lower()


def needs_kernels(fields: Fields) -> InvalidInput:
    return InvalidInput(
        f"Weights in this {method_of(fields)} format run only on their library's own kernels. "
        "Leave out --pretrained and --weights: the config gives the same layers, dtypes and bytes."
    )


def _unknown(what: str) -> InvalidInput:
    return InvalidInput(
        f"The model's quantization_config asks for {what}, which cannot be built from a config. "
        "Load the model in a factory, or add --arg quantization_config=null for the dense one."
    )


def _no_layer(model: nn.Module, method: str) -> InvalidInput:
    return InvalidInput(
        f"{method} would quantize no layer of {type(model).__name__}: it has no nn.Linear of a "
        "size that the format takes, outside its head. Trace it without quantization."
    )


def _matrices(model: nn.Module) -> Iterator[_Matrix]:
    for path, module in model.named_modules():
        is_conv1d = type(module).__name__ == "Conv1D"  # GPT-2's Linear, with a transposed weight.
        for name, weight in module.named_parameters(recurse=False):
            is_expert = weight.dim() == 3 and path.endswith("experts")
            if is_expert or (name == "weight" and (is_conv1d or isinstance(module, nn.Linear))):
                columns = weight.shape[0 if is_conv1d else -1]
                rows = weight.numel() // columns
                yield _Matrix(path, name, rows, columns, weight.element_size(), is_expert)


def _matches(path: str, names: list[str]) -> bool:
    """Whether a config's list names this module or one above it, by name or by pattern."""
    return any(
        f".{name}." in f".{path}." or re.match(rf"(?:{name.removeprefix('re:')})(\.|$)", path)
        for name in names
    )


def _outside(model: Any, named: list[str] | None, *, and_head: bool = False) -> Any:
    """A test for matrices outside `named`, or outside the head and tied weights if that is None."""
    from transformers.quantizers import HfQuantizer

    skipped = HfQuantizer.get_modules_to_not_convert(
        model, named, list(model._keep_in_fp32_modules or ()), add_default_skips=and_head
    )
    return lambda matrix: not _matches(matrix.path, skipped)


def _torchao_config(fields: Fields) -> Fields:
    config = fields.get("quant_type")
    if not (isinstance(config, dict) and isinstance(config.get("default"), dict)):
        raise _unknown(f"the torchao type {config!r}")
    if fields.get("include_input_output_embeddings"):
        raise _unknown("quantized embeddings")
    return dict(config["default"])


def _torchao_layers(model: Any, fields: Fields) -> Callable[[_Matrix], bool]:
    outside = _outside(model, fields.get("modules_to_not_convert"))
    return lambda m: isinstance(model.get_submodule(m.path), nn.Linear) and outside(m)


def _torchao(model: Any, fields: Fields) -> Callable[[], None]:
    import_extra("torchao", "quantized")
    from torchao.core.config import config_from_dict
    from torchao.quantization import quantize_

    saved = _torchao_config(fields)
    if "FqnToConfig" in str(saved.get("_type")):
        raise _unknown("a torchao format for each layer")
    config, applies = config_from_dict(saved), _torchao_layers(model, fields)
    config.set_inductor_config = False  # It would change matmul precision for the whole process.
    layers = [model.get_submodule(m.path) for m in _matrices(model) if applies(m)]
    if not layers:
        raise _no_layer(model, "torchao")

    def quantize() -> None:
        # Without values, equal shapes give equal results, and a copy is ten times as quick.
        weightless: dict[tuple[torch.Size, torch.dtype], Tensor] = {}
        for layer in layers:
            key = (layer.weight.shape, layer.weight.dtype)
            if key in weightless:
                layer.weight = nn.Parameter(weightless[key].clone(), requires_grad=False)
                continue
            is_meta = layer.weight.is_meta
            quantize_(layer, config)
            if is_meta:
                weightless[key] = layer.weight

    return quantize


def _torchao_int4(model: Any, fields: Fields) -> _Format:
    size = _torchao_config(fields).get("_data", {}).get("group_size", 128)
    applies = _torchao_layers(model, fields)
    return _Format(
        "int4",
        4,
        lambda m: m.groups(size) * 2 * m.itemsize,
        lambda m: applies(m) and m.columns % size == 0,
    )


def _bitsandbytes(model: Any, fields: Fields) -> _Format:
    outside = _outside(model, fields.get("llm_int8_skip_modules"))

    def applies(matrix: _Matrix) -> bool:
        return outside(matrix) and not matrix.is_expert

    if not fields.get("load_in_4bit"):
        return _Format("int8", 8, lambda m: 4 * m.rows, applies)
    # A float32 for each 64 values, or a byte and a float32 for each 256 of those.
    scale = 1 + 4 / 256 if fields.get("bnb_4bit_use_double_quant") else 4
    return _Format("uint4", 4, lambda m: math.ceil(m.rows * m.columns / 64) * scale, applies)


def _gptq(model: Any, fields: Fields) -> _Format:
    if fields.get("dynamic"):
        raise _unknown("other GPTQ settings for some layers")
    bits, size = fields["bits"], fields.get("group_size", 128)
    stacks = {
        path: sum(weight.numel() for weight in module.parameters())
        for path, module in model.named_modules()
        if isinstance(module, nn.ModuleList)
    }
    blocks = fields.get("block_name_to_quantize") or max(stacks, key=stacks.__getitem__, default="")
    only = [name for step in fields.get("modules_in_block_to_quantize") or () for name in step]

    def applies(matrix: _Matrix) -> bool:
        if matrix.path == "lm_head":
            return bool(fields.get("lm_head"))
        return matrix.path.startswith(f"{blocks}.") and (not only or _matches(matrix.path, only))

    # A half and a zero point for each group, and the group of each input as an int32.
    return _Format(
        f"uint{bits}", bits, lambda m: m.groups(size) * (2 + bits / 8) + 4 * m.columns, applies
    )


def _awq(model: Any, fields: Fields) -> _Format:
    bits, size = fields.get("bits", 4), fields.get("group_size", 128)
    outside = _outside(model, fields.get("modules_to_not_convert"), and_head=True)
    return _Format(f"uint{bits}", bits, lambda m: m.groups(size) * (2 + bits / 8), outside)


def _fp8(model: Any, fields: Fields) -> _Format:
    if fields.get("expert_dtype", "fp8") != "fp8" or fields.get("modules_to_convert"):
        raise _unknown("fp8 with other formats for some layers")
    block = fields.get("weight_block_size", [128, 128])
    outside = _outside(model, fields.get("modules_to_not_convert") or fields.get("ignored_layers"))
    return _Format("float8_e4m3fn", 8, lambda m: 4 * m.blocks(block), outside)


def _fbgemm_fp8(model: Any, fields: Fields) -> _Format:
    outside = _outside(model, fields.get("modules_to_not_convert"))
    return _Format("float8_e4m3fn", 8, lambda m: 4 * m.rows, outside)


def _mxfp4(model: Any, fields: Fields) -> _Format:
    outside = _outside(model, fields.get("modules_to_not_convert"))
    return _Format("float4_e2m1fn", 4, lambda m: m.groups(32), lambda m: m.is_expert and outside(m))


def _compressed_tensors(model: Any, fields: Fields) -> _Format:
    groups = list((fields.get("config_groups") or {}).values())
    is_sparse = (fields.get("sparsity_config") or {}).get("format", "dense") != "dense"
    is_one_format = len(groups) == 1 and groups[0].get("targets") == ["Linear"]
    if is_sparse or not is_one_format or not groups[0].get("weights"):
        raise _unknown("compressed-tensors with other than one format for all Linear layers")
    weights = groups[0]["weights"]
    bits, strategy = weights["num_bits"], weights.get("strategy")
    is_float = weights.get("type") == "float"

    def overhead(matrix: _Matrix) -> float:
        scales = matrix.groups(weights.get("group_size"))
        if strategy in ("tensor", "block"):
            scales = matrix.blocks(weights.get("block_structure"))
        scale_bytes = 1 if is_float and bits == 4 else matrix.itemsize
        return float(scales * (scale_bytes + (0 if weights.get("symmetric", True) else bits / 8)))

    dtype = {4: "float4_e2m1fn", 8: "float8_e4m3fn"}[bits] if is_float else f"int{bits}"
    return _Format(
        dtype, bits, overhead, lambda m: not _matches(m.path, fields.get("ignore") or [])
    )


_FORMATS: dict[str, Callable[[Any, Fields], _Format]] = {
    "awq": _awq,
    "bitsandbytes": _bitsandbytes,
    "compressed-tensors": _compressed_tensors,
    "fbgemm_fp8": _fbgemm_fp8,
    "fp8": _fp8,
    "gptq": _gptq,
    "mxfp4": _mxfp4,
    "torchao": _torchao_int4,
}
