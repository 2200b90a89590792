"""Gives a vision-language model an image, and the placeholder tokens that it expects for it."""

import inspect
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor

from catalog.sources.example import materialize
from catalog.sources.input_specs import Inputs, TensorSpec
from catalog.tracer.weightless import Weightless

# For models that take any resolution: the image's side, in merged patches.
_GRID_SIDE = 4


def add_image(model: Any, text: dict[str, Any], pixels: TensorSpec) -> dict[str, Any]:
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
