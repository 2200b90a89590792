"""Chooses example inputs for a transformers model, from its signature and config."""

import inspect
import warnings
from typing import Any

import torch
from torch import Tensor

from catalog.errors import InvalidInput
from catalog.sources import vision_language
from catalog.sources.input_specs import Inputs, TensorSpec

_TOKENS = 16
_DECODER_TOKENS = 8
_AUDIO_SAMPLES = 16000
_AUDIO_FRAMES = 100
_IMAGE_SIDE = 224


def example_inputs(model: Any) -> Inputs:
    config = model.config
    formals = inspect.signature(model.forward).parameters
    batch = 2 if model.training else 1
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
        return vision_language.add_image(model, text, _pixels(model.config, batch))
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
