"""The `torchvision:` and `timm:` sources. Each library is imported when it is needed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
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

# Frames of the clips that each family's published figures are for.
_FRAMES = {"swin3d": 32}
_USUAL_FRAMES = 16
_FLOW_SIZE = (368, 496)
_DETECTION_SIZE = (320, 320)
# A zoo source is trusted to read no file or address of the submitter's choosing.
_LOADING_ARGUMENTS = {"checkpoint_path", "pretrained_cfg", "pretrained_cfg_overlay", "cache_dir"}


@contextmanager
def open_torchvision(request: TraceRequest, folder: Path | None) -> Iterator[Callable[[], Example]]:
    yield partial(_torchvision_model, request.spec.location, request.arguments, request.pretrained)


def _torchvision_model(name: str, arguments: dict[str, Any], pretrained: bool) -> Example:
    from torchvision import models

    name = _torchvision_name(name)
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
    return Example(model, partial(_torchvision_inputs, model, name, task))


def torchvision_bytes(name: str) -> int:
    """The size of the float32 weights, from torchvision's own table and so at once."""
    return 4 * int(_published_weights(_torchvision_name(name)).meta["num_params"])


def _torchvision_name(name: str) -> str:
    from torchvision import models

    if name.lower() not in models.list_models():
        raise unknown("torchvision model", name, models.list_models())
    return name.lower()


def _published_weights(name: str) -> Any:
    """The original weights' description, which suits the constructor's defaults."""
    from torchvision import models

    return next(iter(models.get_model_weights(name)))


def _torchvision_inputs(model: nn.Module, name: str, task: str) -> Inputs:
    batch = example_batch(model)
    if task == "detection":
        images = [TensorSpec((3, *_DETECTION_SIZE))] * batch
        targets = [_detection_target(name) for _ in images]
        return Inputs((images, targets) if model.training else (images,), {})
    if task == "optical_flow":
        return Inputs((TensorSpec((batch, 3, *_FLOW_SIZE)),) * 2, {})
    transform = _published_weights(name).transforms()
    if task == "video":
        frames = _FRAMES.get(name.partition("_")[0], _USUAL_FRAMES)
        return Inputs((TensorSpec((batch, 3, frames, *transform.crop_size)),), {})
    sizes = transform.resize_size if task == "segmentation" else transform.crop_size
    side = getattr(model, "image_size", sizes[0])
    return Inputs((TensorSpec((batch, 3, side, side)),), {})


def _detection_target(name: str) -> dict[str, Any]:
    target = {"boxes": torch.tensor([[40.0, 60.0, 200.0, 240.0]]), "labels": torch.tensor([1])}
    if name.startswith("mask"):
        target["masks"] = torch.ones(1, *_DETECTION_SIZE, dtype=torch.uint8)
    if name.startswith("keypoint"):
        target["keypoints"] = torch.tensor([100.0, 100.0, 1.0]).repeat(1, 17, 1)
    return target


@contextmanager
def open_timm(request: TraceRequest, folder: Path | None) -> Iterator[Callable[[], Example]]:
    timm = import_extra("timm", "timm")
    name = request.spec.location
    architecture, _, tag = name.partition(".")
    if not timm.is_model(architecture):
        raise unknown("timm model", architecture, timm.list_models())
    if tag and name not in (tagged := timm.list_models(f"{architecture}.*", include_tags=True)):
        raise unknown("timm model", name, [architecture, *tagged])
    yield partial(timm_model, timm, name, request)


def timm_model(timm: Any, name: str, request: TraceRequest) -> Example:
    arguments = request.arguments
    for argument in sorted(_LOADING_ARGUMENTS & arguments.keys()):
        raise InvalidInput(f"A timm: source takes no {argument}. Load weights in a factory.")
    model = timm.create_model(name, **{"pretrained": request.pretrained} | arguments)
    return Example(model, partial(_timm_inputs, model, arguments))


def _timm_inputs(model: Any, arguments: dict[str, Any]) -> Inputs:
    channels, *size = model.pretrained_cfg.get("input_size", (3, 224, 224))
    size = arguments.get("img_size") or size
    height, width = (size, size) if isinstance(size, int) else size
    batch = example_batch(model)
    return Inputs((TensorSpec((batch, arguments.get("in_chans", channels), height, width)),), {})
