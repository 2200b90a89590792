"""How a source's model is called when it is used, which is what its profile must measure.

A language model is traced with neither a cache nor a loss. It is served with one and trained with
the other.
"""

import inspect
from typing import Any

import torch
from torch import Tensor

from catalog.errors import TraceError
from catalog.profiling.inputs import Call
from catalog.sources.example import Example
from catalog.sources.request import TraceRequest

_LABEL_FOR_EACH_TOKEN = ("ForMaskedLM", "ForTokenClassification", "WithLMHeadModel")
_LABEL_FOR_EACH_SAMPLE = tuple(
    f"For{kind}Classification" for kind in ("Sequence", "Image", "Audio", "Video")
)


def as_used(example: Example, request: TraceRequest, call: Call, train: bool) -> Call:
    if train and example.fixed_mode == "eval":
        raise TraceError(
            "it was exported in eval mode, and so lacks the dropout masks and norm statistics of "
            "training. Export it in train mode"
        )
    if example.fixed_mode == "train" and not train:
        return call._replace(assumptions={"mode": "train, in which it was exported"})
    model: Any = example.model
    is_transformer = request.spec.traits.prefix == "hf:" and hasattr(model, "can_generate")
    if not is_transformer or request.method != "forward":
        return call
    model = model.get_base_model() if hasattr(model, "get_base_model") else model  # PEFT's wrapper.
    call = call._replace(kwargs=dict(call.kwargs), assumptions=_options(model, request, train))
    if model.can_generate() and "input_ids" in call.kwargs and not request.inputs:
        call = _text_alone(call)
    if train and not request.inputs and "decoder_input_ids" in call.kwargs:
        call = _with_long_targets(call)
    formals = inspect.signature(model.forward).parameters
    return _with_loss(model, call, formals) if train else _with_cache(model, call, formals)


def _options(model: Any, request: TraceRequest, train: bool) -> dict[str, str]:
    weights = str(model.dtype).removeprefix("torch.")
    config = getattr(model.config, "quantization_config", None)
    if request.quantize or config:
        weights += (
            f", quantized {f'to {request.quantize}' if request.quantize else 'by its config'}"
        )
    found = {"dtype": weights}
    if request.lora:
        found["LoRA"] = f"rank {request.lora}, on every linear layer but the head"
    if train:
        found["checkpointing"] = "each block" if model.is_gradient_checkpointing else "off"
    return found


def _text_alone(call: Call) -> Call:
    """An image has a fixed count of tokens, which a text of another length would not match."""
    ids = call.kwargs["input_ids"]
    tensors = {name: value for name, value in call.kwargs.items() if isinstance(value, Tensor)}
    if not any(name.startswith("pixel_values") for name in tensors):
        return call
    kwargs = {name: value for name, value in call.kwargs.items() if name not in tensors}
    text = [name for name, value in tensors.items() if value.shape == ids.shape]
    for name in text:
        kwargs[name] = torch.zeros_like(ids) if "token_type" in name else tensors[name]
    kwargs |= {name: value for name, value in tensors.items() if name == "decoder_input_ids"}
    return Call(
        call.args,
        kwargs,
        {name: [0] for name in (*text, "decoder_input_ids")},
        {name: [1] for name in text},
        {**call.assumptions, "input": "text alone, with no image"},
    )


def _with_long_targets(call: Call) -> Call:
    if "input_ids" not in call.length_dims:
        return call
    return call._replace(
        kwargs=call.kwargs | {"decoder_input_ids": call.kwargs["input_ids"].clone()},
        length_dims=call.length_dims | {"decoder_input_ids": [1]},
        assumptions={**call.assumptions, "targets": "as long as the input"},
    )


def _with_cache(model: Any, call: Call, formals: Any) -> Call:
    """Make the call with which `generate` reads a prompt."""
    if not model.can_generate():
        return call
    said = dict(call.assumptions)
    has_cache = getattr(model.config.get_text_config(decoder=True), "use_cache", True)
    if "use_cache" in call.kwargs:
        call.kwargs["use_cache"] = bool(has_cache)
    mask = call.kwargs.get("attention_mask")
    if mask is not None and "input_ids" in call.kwargs and bool(mask.all()):
        said["padding"] = "none"
        if not model.config.is_encoder_decoder:
            del call.kwargs["attention_mask"]
    said["cache"] = "of the whole length" if has_cache else "none: its config has use_cache false"
    if has_cache and model.config.is_encoder_decoder:
        said["cache"] = "of the input, and of the reply's first tokens"
    said["logits"] = "of every position"
    if "logits_to_keep" in formals and "logits_to_keep" not in call.kwargs:
        call.kwargs["logits_to_keep"] = 1
        said["logits"] = "of the last position, as in generate"
    is_plain = model.config.get_text_config() is model.config and "input_ids" in call.length_dims
    if is_plain and "position_ids" in formals and "position_ids" not in call.kwargs:
        # Each sample gets its own, so what is computed from them grows with the batch.
        ids = call.kwargs["input_ids"] if "input_ids" in call.kwargs else call.args[0]
        positions = torch.arange(ids.shape[1], device=ids.device).repeat(len(ids), 1)
        call = call._replace(
            kwargs=call.kwargs | {"position_ids": positions},
            batch_dims=call.batch_dims and call.batch_dims | {"position_ids": [0]},
            length_dims=call.length_dims | {"position_ids": [1]},
        )
    return call._replace(assumptions=said)


def _with_loss(model: Any, call: Call, formals: Any) -> Call:
    if "use_cache" in formals or model.can_generate():
        call.kwargs["use_cache"] = False
    kind = type(model).__name__
    name = "decoder_input_ids" if model.config.is_encoder_decoder else "input_ids"
    tokens = call.kwargs.get(name, call.args[0] if call.args and name == "input_ids" else None)
    inputs = [value for value in (*call.args, *call.kwargs.values()) if isinstance(value, Tensor)]
    length_dims = dict(call.length_dims)
    if "labels" in call.kwargs:
        return call
    if "labels" in formals and inputs and kind.endswith(_LABEL_FOR_EACH_SAMPLE):
        dtype = model.dtype if model.config.num_labels == 1 else torch.int64
        labels = torch.zeros(len(inputs[0]), dtype=dtype, device=inputs[0].device)
    elif (
        "labels" in formals
        and isinstance(tokens, Tensor)
        and (model.can_generate() or kind.endswith(_LABEL_FOR_EACH_TOKEN))
    ):
        labels = torch.zeros_like(tokens)
        if name in length_dims or (length_dims and name not in call.kwargs):
            length_dims["labels"] = [1]
    else:
        return call._replace(assumptions={**call.assumptions, "loss": "the sum of its outputs"})
    return Call(
        call.args,
        call.kwargs | {"labels": labels},
        call.batch_dims and call.batch_dims | {"labels": [0]},
        length_dims,
        {**call.assumptions, "loss": "its own, from labels"},
    )
