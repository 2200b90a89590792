"""The `torchvision:` source."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torchvision import models

from catalog.errors import unknown
from catalog.sources.example import Example
from catalog.sources.input_specs import Inputs, TensorSpec
from catalog.sources.request import TraceRequest

# Frames of the clips that each family's published figures are for.
_FRAMES = {"swin3d": 32}
_USUAL_FRAMES = 16
_FLOW_SIZE = (368, 496)
_DETECTION_SIZE = (320, 320)


@contextmanager
def open_source(request: TraceRequest, folder: Path | None) -> Iterator[Callable[[], Example]]:
    yield partial(_load, request.spec.location, request.arguments, request.pretrained)


def _load(name: str, arguments: dict[str, Any], pretrained: bool) -> Example:
    name = _known(name)
    builder = models.get_model_builder(name)
    task = builder.__module__.split(".")[2]
    defaults: dict[str, Any] = {"weights": "DEFAULT" if pretrained else None}
    if task in ("detection", "segmentation"):
        # Left alone, these download their backbone's weights.
        defaults["weights_backbone"] = None
    if name.endswith(("googlenet", "inception_v3")) and not (
        pretrained or arguments.get("weights")
    ):
        defaults["init_weights"] = True  # The default, but left out it warns.
    model = builder(**defaults | arguments)
    return Example(model, partial(_inputs, model, name, task))


def published_bytes(name: str) -> int:
    """The size of the float32 weights, from torchvision's own table and so at once."""
    return 4 * int(_published(_known(name)).meta["num_params"])


def _known(name: str) -> str:
    if name.lower() not in models.list_models():
        raise unknown("torchvision model", name, models.list_models())
    return name.lower()


def _published(name: str) -> Any:
    """The original weights' description, which suits the constructor's defaults."""
    return next(iter(models.get_model_weights(name)))


def _inputs(model: nn.Module, name: str, task: str) -> Inputs:
    # In training, batch norm refuses a single value per channel.
    batch = 2 if model.training else 1
    if task == "detection":
        images = [TensorSpec((3, *_DETECTION_SIZE))] * batch
        targets = [_target(name) for _ in images]
        return Inputs((images, targets) if model.training else (images,), {})
    if task == "optical_flow":
        return Inputs((TensorSpec((batch, 3, *_FLOW_SIZE)),) * 2, {})
    transform = _published(name).transforms()
    if task == "video":
        frames = _FRAMES.get(name.partition("_")[0], _USUAL_FRAMES)
        return Inputs((TensorSpec((batch, 3, frames, *transform.crop_size)),), {})
    sizes = transform.resize_size if task == "segmentation" else transform.crop_size
    side = getattr(model, "image_size", sizes[0])
    return Inputs((TensorSpec((batch, 3, side, side)),), {})


def _target(name: str) -> dict[str, Any]:
    target = {"boxes": torch.tensor([[40.0, 60.0, 200.0, 240.0]]), "labels": torch.tensor([1])}
    if name.startswith("mask"):
        target["masks"] = torch.ones(1, *_DETECTION_SIZE, dtype=torch.uint8)
    if name.startswith("keypoint"):
        target["keypoints"] = torch.tensor([100.0, 100.0, 1.0]).repeat(1, 17, 1)
    return target
