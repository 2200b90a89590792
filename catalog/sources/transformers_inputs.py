"""Chooses example inputs for a transformers model, from its signature and config."""

import inspect
import warnings
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor

from catalog.errors import InvalidInput
from catalog.sources.example import example_batch, materialize
from catalog.sources.input_specs import Inputs, TensorSpec
from catalog.tracer.weightless import Weightless

# For models that take any resolution: the image's side, in merged patches.
_GRID_SIDE = 4
_TOKENS = 16
_DECODER_TOKENS = 8
_AUDIO_SAMPLES = 16000
_AUDIO_FRAMES = 100
_IMAGE_SIDE = 224


def example_inputs(model: Any) -> Inputs:
    config = model.config
    formals = inspect.signature(model.forward).parameters
    batch = example_batch(model)
    main = model.main_input_name
    wanted = [main] if isinstance(main, str) else list(main)
    wanted += [name for name, formal in formals.items() if formal.default is formal.empty]
    # A dual encoder such as CLIP needs both sides.
    if not model.can_generate():
        wanted += ["input_ids", *[name for name in formals if name in _MEDIA][:1]]
    if not any(name in formals for name in wanted if name in _MAKERS):
        wanted += [name for name in formals if name in _MAKERS][:1]
    kwargs = {
        name: _MAKERS[name](config, batch) for name in formals if name in wanted and name in _MAKERS
    }
    if not kwargs:
        raise InvalidInput(
            f"No example input is known for {type(model).__name__}, which takes "
            f"{', '.join(formals)}. Give its inputs as in --input {next(iter(formals))}=1x16."
        )
    if "input_ids" in kwargs and "attention_mask" in formals:
        kwargs["attention_mask"] = TensorSpec((batch, _TOKENS), "int64")
    if config.is_encoder_decoder and "decoder_input_ids" in formals:
        kwargs["decoder_input_ids"] = _tokens(config, batch, _DECODER_TOKENS)
    if "use_cache" in formals or ("kwargs" in formals and model.can_generate()):
        kwargs["use_cache"] = False
    lacks_image = "pixel_values" not in kwargs or getattr(config, "image_token_id", None)
    if "input_ids" in kwargs and "pixel_values" in formals and lacks_image:
        kwargs = _with_image(model, kwargs, batch)
    return Inputs((), kwargs)


def _with_image(model: Any, text: dict[str, Any], batch: int) -> dict[str, Any]:
    """Add an image to the text of a vision-language model, so that its tower runs too."""
    try:
        return _add_image(model, text, _pixels(model.config, batch))
    except Exception as error:  # Each family checks its images in its own way.
        warnings.warn(
            f"No example image fits {type(model).__name__} ({error!r:.200}), so it runs on text "
            "alone. To trace its vision tower, return a processor's output from a factory.",
            stacklevel=1,
        )
        return text


def _field(config: Any, side: str, *names: str, default: Any) -> Any:
    """Look in the part of a composite config that is about one modality, then in the whole."""
    parts = (f"{side}_config", "encoder", "encoder_config")
    backbone = getattr(config, "backbone_config", None)
    for part in (*(getattr(config, part, None) for part in parts), config, backbone):
        for name in names:
            if value := getattr(part, name, None):
                return value
    return default


def _tokens(config: Any, batch: int, length: int = _TOKENS) -> Tensor:
    text = config.get_text_config() if not hasattr(config, "vocab_size") else config
    # Special tokens switch paths on: padding, image placeholders, ends of sequences.
    special = {
        value for name, value in vars(text).items() if "token_i" in name and isinstance(value, int)
    }
    size = min(getattr(text, "vocab_size", None) or 2, 100)
    ordinary = [token for token in range(size) if token not in special] or [0]
    ids = torch.tensor([ordinary[-1 - at % len(ordinary)] for at in range(length)])
    # Classifiers such as BART's and CLIP's read the state at the end-of-sequence token.
    end: Any = getattr(text, "eos_token_id", None)
    is_token = isinstance(end, int) and 0 <= end < (getattr(text, "vocab_size", None) or 0)
    if is_token and end != getattr(text, "pad_token_id", None):
        ids[-1] = end
    return ids.repeat(batch, 1)


def _pixels(config: Any, batch: int) -> TensorSpec:
    size = _field(config, "vision", "image_size", "crop_size", default=_IMAGE_SIDE)
    height, width = (size, size) if isinstance(size, int) else size
    channels = _field(config, "vision", "num_channels", "in_chans", default=3)
    frames = _field(config, "vision", "num_frames", "frames_per_clip", default=None)
    is_clip = frames and "ForImage" not in str(config.architectures)
    return TensorSpec((batch, *([frames] if is_clip else []), channels, height, width))


def _waveform(config: Any, batch: int) -> TensorSpec:
    if hasattr(config, "num_mel_bins") and hasattr(config, "max_length"):
        return TensorSpec((batch, config.max_length, config.num_mel_bins))
    channels = [config.audio_channels] if hasattr(config, "audio_channels") else []
    return TensorSpec((batch, *channels, _AUDIO_SAMPLES))


def _spectrogram(config: Any, batch: int) -> TensorSpec:
    names = ("num_mel_bins", "input_feat_per_channel", "feature_projection_input_dim")
    bins = _field(config, "audio", *names, default=80)
    if hasattr(config, "num_mel_bins") and hasattr(config, "max_source_positions"):
        # Whisper takes exactly its 30 seconds, with time last.
        return TensorSpec((batch, bins, 2 * config.max_source_positions))
    return TensorSpec((batch, _AUDIO_FRAMES, bins))


_MEDIA = {
    "pixel_values": _pixels,
    "pixel_values_videos": _pixels,
    "input_values": _waveform,
    "input_features": _spectrogram,
}
_MAKERS: dict[str, Any] = {"input_ids": _tokens, **_MEDIA}


def _add_image(model: Any, text: dict[str, Any], pixels: TensorSpec) -> dict[str, Any]:
    """Return the keyword arguments of a call. Raises whatever the model does if they do not fit."""
    formals = inspect.signature(model.forward).parameters
    config, batch = model.config, pixels.shape[0]
    image = _image_inputs(config, set(formals), pixels)
    token = getattr(config, "image_token_id", None)
    if token is None or "cross_attention_states" in formals:  # The text has no placeholders.
        _run(model, model, text | image)
        return text | image
    count = getattr(config, "num_query_tokens", None) or _feature_count(model, image) // batch
    # Some families find an image by the token before it.
    start = getattr(config, "vision_start_token_id", None)
    words = text["input_ids"]
    before = words[:, :1] if start is None else torch.full((batch, 1), start)
    ids = torch.cat([before, torch.full((batch, count), token), words[:, 1:]], dim=1)
    sized = {"attention_mask": torch.ones_like(ids), "mm_token_type_ids": (ids == token).long()}
    sized["token_type_ids"] = sized["mm_token_type_ids"]
    return text | {"input_ids": ids} | {n: sized[n] for n in sized if n in formals} | image


def _image_inputs(config: Any, formals: set[str], pixels: TensorSpec) -> dict[str, Any]:
    batch, channels, height, width = pixels.shape
    if formals & {"image_grid_thw", "image_position_ids", "spatial_shapes"}:
        return _patches(config, formals, batch, channels)
    if "aspect_ratio_ids" in formals:  # Always the most tiles, of which a mask keeps one.
        tiles = config.vision_config.max_num_tiles
        return {
            "pixel_values": TensorSpec((batch, 1, tiles, channels, height, width)),
            "aspect_ratio_ids": torch.ones(batch, 1, dtype=torch.long),
            "aspect_ratio_mask": (torch.arange(tiles) == 0).long().repeat(batch, 1, 1),
        }
    inputs, size = {"pixel_values": pixels}, (height, width)
    if grids := getattr(config, "image_grid_pinpoints", None):  # Tiles, and the whole scaled down.
        size = min(map(tuple, grids))
        tiles = 1 + (size[0] // height) * (size[1] // width)
        inputs = {"pixel_values": TensorSpec((batch, tiles, channels, height, width))}
    elif "pixel_attention_mask" in formals:  # A list of images for each text.
        inputs = {"pixel_values": TensorSpec((batch, 1, channels, height, width))}
    needs_sizes = grids or getattr(config.vision_config, "model_type", "") == "pixtral"
    return inputs | ({"image_sizes": torch.tensor([size] * batch)} if needs_sizes else {})


def _patches(config: Any, formals: set[str], batch: int, channels: int) -> dict[str, Any]:
    """Return a square image as flattened patches, with their places in the form the model takes."""
    vision = config.vision_config
    patch = channels * vision.patch_size**2
    if "image_grid_thw" in formals:
        side = _GRID_SIDE * vision.spatial_merge_size
        return {
            "pixel_values": TensorSpec((batch * side * side, vision.temporal_patch_size * patch)),
            "image_grid_thw": torch.tensor([[1, side, side]] * batch),
        }
    if "image_position_ids" in formals:
        side = _GRID_SIDE * vision.pooling_kernel_size
        places = torch.cartesian_prod(torch.arange(side), torch.arange(side)).flip(1)
        return {
            "pixel_values": TensorSpec((batch, side * side, patch)),
            "image_position_ids": places.repeat(batch, 1, 1),
        }
    side = _GRID_SIDE * config.downsample_factor
    return {
        "pixel_values": TensorSpec((batch, side * side, patch)),
        "spatial_shapes": torch.tensor([[side, side]] * batch),
        "pixel_attention_mask": torch.ones(batch, side * side, dtype=torch.int32),
    }


def _feature_count(model: Any, image: dict[str, Any]) -> int:
    """Run the tower, since each family has its own arithmetic for how many tokens it gives."""
    features = _run(model, model.get_image_features, image)
    features = getattr(features, "pooler_output", features)
    parts = [features] if isinstance(features, Tensor) else features
    return sum(part.numel() // part.shape[-1] for part in parts)


def _run(model: Any, method: Any, kwargs: dict[str, Any]) -> Any:
    _, tensors = materialize(Inputs((), kwargs), model)
    is_weightless = any(parameter.is_meta for parameter in model.parameters())
    with torch.no_grad(), Weightless() if is_weightless else nullcontext():
        return method(**tensors)
