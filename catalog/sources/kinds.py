"""The table of source kinds, read by the library, the worker, the API, the client and the CLI."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from catalog.sources import hub, mlflow_store, notation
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
    # It is a file with weights in it. Such a file is loaded only with trust or in isolation, and
    # its upload is not kept.
    is_saved_model: bool = False
    # Takes the location, a folder and `weights=`, and downloads into the folder what it lacks. A
    # worker calls this, since a runner has no network.
    fetch: Callable[..., None] | None = None
    # Takes the location. If the submitter can reach the model, returns the location of that very
    # version and the URI of its weights; the client then fetches it, with its own credentials.
    pin: Callable[[str], tuple[str, str] | None] | None = None
    # Takes the location, and returns the part of it that names the model.
    title: Callable[[str], str] | None = None
    # Modules that a worker imports once, and keeps for later jobs.
    preload: tuple[str, ...] = ()


_TRANSFORMERS = (
    "catalog.sources.hf_models",
    "transformers.modeling_utils",
    "transformers.models.auto.modeling_auto",
)
_HF_LAYOUT = FolderLayout(hub.MARKERS, hub.model_files)
_MLFLOW_LAYOUT = FolderLayout((mlflow_store.MLMODEL,), mlflow_store.model_files)
# The first load of an exported program takes seconds to import these.
_EXPORT = ("catalog.sources.mlflow_models", "torch._export.serde.serialize")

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
        fetch=hub.fetch_base,
        preload=_TRANSFORMERS,
    ),
    "hf": SourceKind(
        forms=("hf:ORG/NAME",),
        prefix="hf:",
        parse=notation.hub_name,
        loader="catalog.sources.hf_models",
        fetch=hub.fetch,
        title=notation.hub_title,
        preload=_TRANSFORMERS,
    ),
    "mlflow-folder": SourceKind(
        forms=("mlflow:./folder",),
        prefix="mlflow:",
        parse=partial(notation.folder, markers=_MLFLOW_LAYOUT.markers),
        loader="catalog.sources.mlflow_models",
        is_local=True,
        layout=_MLFLOW_LAYOUT,
        runs_code=True,
        is_saved_model=True,
        preload=_EXPORT,
    ),
    "mlflow": SourceKind(
        forms=("mlflow:NAME/3", "mlflow:NAME@ALIAS"),
        prefix="mlflow:",
        parse=notation.mlflow_name,
        loader="catalog.sources.mlflow_models",
        layout=_MLFLOW_LAYOUT,
        runs_code=True,
        is_saved_model=True,
        fetch=mlflow_store.fetch,
        pin=mlflow_store.pin,
        title=lambda name: notation.split_mlflow_name(name)[0],
        preload=_EXPORT,
    ),
    "model-file": SourceKind(
        forms=("model.pt2", "model.pt", "FOLDER:model.pt"),
        parse=notation.model_file,
        loader="catalog.sources.saved_models",
        is_local=True,
        runs_code=True,
        is_saved_model=True,
        title=lambda path: path.removesuffix(".tar").rpartition(".")[0],
        preload=_EXPORT,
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
