"""The table of source kinds, read by the library, the worker, the API, the client and the CLI."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from catalog.sources import hub, notation
from catalog.sources.notation import Parts


@dataclass(frozen=True)
class FolderLayout:
    """A folder that a library saved a model in."""

    # File names, one of which marks such a folder.
    markers: tuple[str, ...]
    # Takes the folder and `weights=`. Returns the files that a trace reads, by their names in it.
    files: Callable[..., dict[str, Path]]


@dataclass(frozen=True)
class SourceKind:
    # How it is written, for help texts and errors.
    forms: tuple[str, ...]
    # Takes the text after the prefix.
    parse: Callable[[str], Parts | None]
    # A module with a context manager `open_source(request, folder)`. That does the imports
    # and downloads, and yields the function that builds the `Example`.
    loader: str
    prefix: str = ""
    # The location is a path on the submitter's machine: a folder if there is a layout, else a file.
    is_local: bool = False
    layout: FolderLayout | None = None
    # Loading it runs code that the submitter chose. Any other kind is a zoo: its weights are random
    # unless `pretrained` is set, and it starts in eval mode.
    runs_code: bool = False
    # Takes the location, a folder and `weights=`, and downloads into the folder what it lacks. A
    # worker calls this, since a runner has no network.
    fetch: Callable[..., None] | None = None
    # Takes the location, and returns the part of it that names the model.
    title: Callable[[str], str] | None = None
    # Modules that a worker imports once, and keeps for later jobs.
    preload: tuple[str, ...] = ()


_TRANSFORMERS = (
    "catalog.sources.hf_models",
    "transformers.modeling_utils",
    "transformers.models.auto.modeling_auto",
)
_HF_LAYOUT = FolderLayout((hub.CONFIG,), hub.model_files)

# A source is of the first kind that has its prefix and parses it.
KINDS = {
    "torchvision": SourceKind(
        forms=("torchvision:NAME",),
        prefix="torchvision:",
        parse=partial(notation.zoo_name, example="torchvision:resnet18"),
        loader="catalog.sources.torchvision_models",
    ),
    "timm": SourceKind(
        forms=("timm:NAME",),
        prefix="timm:",
        parse=partial(notation.zoo_name, example="timm:convnext_tiny"),
        loader="catalog.sources.timm_models",
        preload=("catalog.sources.timm_models",),
    ),
    "hf-folder": SourceKind(
        forms=("hf:./folder",),
        prefix="hf:",
        parse=partial(notation.folder, markers=_HF_LAYOUT.markers),
        loader="catalog.sources.hf_models",
        is_local=True,
        layout=_HF_LAYOUT,
        preload=_TRANSFORMERS,
    ),
    "hf": SourceKind(
        forms=("hf:ORG/NAME",),
        prefix="hf:",
        parse=notation.hub_name,
        loader="catalog.sources.hf_models",
        fetch=hub.fetch,
        title=lambda name: name.partition("@")[0],
        preload=_TRANSFORMERS,
    ),
    "file": SourceKind(
        forms=("path/to/file.py:factory", "FOLDER:file.py:factory (or a zip)"),
        parse=notation.python_file,
        loader="catalog.sources.factories",
        is_local=True,
        runs_code=True,
    ),
    "module": SourceKind(
        forms=("package.module:factory",),
        parse=notation.python_module,
        loader="catalog.sources.factories",
        runs_code=True,
    ),
}

FORMS = ", ".join(form for kind in KINDS.values() for form in kind.forms)
