"""A diffusers model, built from its config, and example inputs for one denoising step."""

import inspect
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

from catalog.errors import InvalidInput, unknown
from catalog.sources.example import Example, example_batch
from catalog.sources.extras import import_extra
from catalog.sources.input_specs import Inputs, TensorSpec
from catalog.sources.request import TraceRequest

_TOKENS = 16
_SIDE = 32
# Video autoencoders take 4n + 1 frames.
_FRAMES = 5
_SDXL_TIME_IDS = 6


def model_class(fields: dict[str, Any]) -> Any:
    diffusers = import_extra("diffusers", "hf")
    name = str(fields["_class_name"])
    found = getattr(diffusers, name, None)
    if isinstance(found, type) and issubclass(found, diffusers.ModelMixin):
        return found
    hint = f"Code from the hub never runs here; diffusers is at {diffusers.__version__}."
    raise unknown("model class in diffusers", name, dir(diffusers), hint)


def load(built: Any, folder: Path, fields: dict[str, Any], request: TraceRequest) -> Example:
    arguments = request.arguments
    allowed = inspect.signature(built.__init__).parameters
    for name in sorted(arguments.keys() - allowed.keys()):
        raise InvalidInput(str(unknown("config field", name, allowed)))
    if request.pretrained:
        model = built.from_pretrained(folder, use_safetensors=True, **arguments)
    elif fields.get("quantization_config"):
        raise InvalidInput(
            "A quantized diffusers model cannot be built from its config. Add --pretrained, with "
            "its quantization library installed."
        )
    else:
        model = built.from_config(fields | arguments)
    return Example(model, partial(_inputs, model))


def _inputs(model: Any) -> Inputs:
    formals = inspect.signature(model.forward).parameters
    batch = example_batch(model)
    main = next(iter(formals))
    # Flux and its like take the image as a sequence of patches, with their positions beside it.
    is_packed = "img_ids" in formals
    channels = _field(model, "in_channels") or 3
    sample = (_SIDE * _SIDE, channels) if is_packed else _sample_shape(model, channels)
    known = _conditions(model, batch) | {main: TensorSpec((batch, *sample))}
    if is_packed:
        known |= {"img_ids": torch.zeros(sample[0], 3), "txt_ids": torch.zeros(_TOKENS, 3)}
    if "controlnet_cond" in formals:
        known["controlnet_cond"] = _control_image(model, batch, sample)
    kwargs = {name: known[name] for name in formals if known.get(name) is not None}
    for name, formal in formals.items():
        is_named = formal.kind in (formal.POSITIONAL_OR_KEYWORD, formal.KEYWORD_ONLY)
        if is_named and formal.default is formal.empty and name not in kwargs:
            raise InvalidInput(
                f"No example is known for the input {name} of {type(model).__name__}. Give each "
                f"input as in --input {main}={kwargs[main]}."
            )
    return Inputs((), kwargs)


def _field(model: Any, *names: str) -> Any:
    """The first of these that the config sets. Of one value per block, the first."""
    value = next(filter(None, map(model.config.get, names)), None)
    return value[0] if isinstance(value, list | tuple) else value


def _sample_shape(model: Any, channels: int) -> tuple[int, ...]:
    size = model.config.get("sample_size") or _SIDE
    sides = (size, size) if isinstance(size, int) else tuple(size)
    kinds = {type(module) for module in model.modules()}
    if any(issubclass(kind, nn.Conv3d) for kind in kinds):
        return (channels, _FRAMES, *sides)
    return (
        (channels, sides[0])
        if nn.Conv1d in kinds and nn.Conv2d not in kinds
        else (channels, *sides)
    )


def _conditions(model: Any, batch: int) -> dict[str, Any]:
    """What a step may be conditioned on. None for each that the config does not ask for."""

    def vector(*names: str, tokens: tuple[int, ...] = ()) -> TensorSpec | None:
        width = _field(model, *names)
        return TensorSpec((batch, *tokens, width)) if width else None

    one_each = TensorSpec((batch,), "int64")
    has_classes = _field(model, "num_class_embeds", "num_embeds_ada_norm")
    widths = ("caption_channels", "joint_attention_dim", "text_dim", "cross_attention_dim")
    return {
        "timestep": one_each,
        "encoder_hidden_states": vector("encoder_hid_dim", *widths, tokens=(_TOKENS,)),
        "pooled_projections": vector("pooled_projection_dim"),
        "timestep_cond": vector("time_cond_proj_dim"),
        "guidance": TensorSpec((batch,)) if _field(model, "guidance_embeds") else None,
        "class_labels": one_each if has_classes and not _field(model, *widths[:1]) else None,
        "added_cond_kwargs": _added_conditions(model, batch),
    }


def _added_conditions(model: Any, batch: int) -> dict[str, Any] | None:
    if _field(model, "addition_embed_type") == "text_time":
        timed = _SDXL_TIME_IDS * _field(model, "addition_time_embed_dim")
        pooled = _field(model, "projection_class_embeddings_input_dim") - timed
        shapes = {"text_embeds": pooled, "time_ids": _SDXL_TIME_IDS}
    elif getattr(model, "use_additional_conditions", False):
        shapes = {"resolution": 2, "aspect_ratio": 1}
    else:
        return None
    return {name: TensorSpec((batch, width)) for name, width in shapes.items()}


def _control_image(model: Any, batch: int, sample: tuple[int, ...]) -> TensorSpec:
    stages = model.config.get("conditioning_embedding_out_channels")
    if not stages:
        return TensorSpec((batch, *sample))
    sides = (side * 2 ** (len(stages) - 1) for side in sample[1:])
    return TensorSpec((batch, _field(model, "conditioning_channels") or 3, *sides))
