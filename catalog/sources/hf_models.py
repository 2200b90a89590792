"""The `hf:` source. A folder's config says which library builds its model."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from catalog.sources import diffusers_models, hub, peft_models, transformers_models
from catalog.sources.example import Example
from catalog.sources.extras import import_extra
from catalog.sources.request import TraceRequest


@contextmanager
def open_hf(request: TraceRequest, folder: Path | None) -> Iterator[Callable[[], Example]]:
    import_extra("transformers", "hf")
    spec, pretrained = request.spec, request.pretrained
    if spec.local_path:
        folder = (folder or Path()) / spec.local_path
    folder = folder or hub.download(spec.location, weights=pretrained)
    marker = hub.marker_of(folder)
    fields = hub.read_config(folder / marker)
    if pretrained:
        hub.require_safetensors(folder)
    if marker == hub.ADAPTER_CONFIG:
        load = partial(peft_models.load, import_extra("peft", "hf"))
        load = partial(load, hub.base_of(folder, weights=pretrained))
    elif "_class_name" in fields and "model_type" not in fields:
        load = partial(diffusers_models.load, diffusers_models.model_class(fields))
    else:
        load = partial(transformers_models.load)
    yield partial(load, folder, fields, request.arguments, pretrained)
