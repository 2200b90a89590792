"""The `timm:` source."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from catalog.errors import InvalidInput, unknown
from catalog.sources.example import Example
from catalog.sources.extras import import_extra
from catalog.sources.input_specs import Inputs, TensorSpec
from catalog.sources.request import TraceRequest

# A zoo source is trusted to read no file or address of the submitter's choosing.
_LOADING_ARGUMENTS = {"checkpoint_path", "pretrained_cfg", "pretrained_cfg_overlay", "cache_dir"}


@contextmanager
def open_source(request: TraceRequest, folder: Path | None) -> Iterator[Callable[[], Example]]:
    timm = import_extra("timm", "timm")
    yield partial(_load, timm, request.spec.location, request.arguments, request.pretrained)


def _load(timm: Any, name: str, arguments: dict[str, Any], pretrained: bool) -> Example:
    architecture, _, tag = name.partition(".")
    if not timm.is_model(architecture):
        raise unknown("timm model", architecture, timm.list_models())
    if tag and name not in (tagged := timm.list_models(f"{architecture}.*", include_tags=True)):
        raise unknown("timm model", name, [architecture, *tagged])
    for argument in sorted(_LOADING_ARGUMENTS & arguments.keys()):
        raise InvalidInput(f"A timm: source takes no {argument}. Load weights in a factory.")
    model = timm.create_model(name, **{"pretrained": pretrained} | arguments)
    return Example(model, partial(_inputs, model, arguments))


def _inputs(model: Any, arguments: dict[str, Any]) -> Inputs:
    channels, *size = model.pretrained_cfg.get("input_size", (3, 224, 224))
    size = arguments.get("img_size") or size
    height, width = (size, size) if isinstance(size, int) else size
    # In training, batch norm refuses a single value per channel.
    batch = 2 if model.training else 1
    return Inputs((TensorSpec((batch, arguments.get("in_chans", channels), height, width)),), {})
