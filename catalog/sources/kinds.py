"""The kinds of source and how each is written. `build` has the function that loads each kind."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from catalog.errors import InvalidInput
from catalog.sources import hub, mlflow_store, model_files

_ZOO_NAME = re.compile(r"\w[\w.-]{0,127}", re.ASCII)


class Parts(NamedTuple):
    location: str
    factory: str = ""
    project: str = ""


@dataclass(frozen=True)
class FolderLayout:
    """A folder that a library saved a model in."""

    # File names, one of which marks such a folder.
    markers: tuple[str, ...]
    # Takes the folder and `weights=`. Returns the files that a trace reads, by their names in it.
    # One that was changed on the way is given as bytes.
    files: Callable[..., Mapping[str, Path | bytes]]


@dataclass(frozen=True)
class SourceKind:
    # How it is written, for help texts and errors.
    forms: tuple[str, ...]
    # Takes the text after the prefix. Returns None for text of another kind.
    parse: Callable[[str], Parts | None]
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


def _parse_zoo_name(text: str, example: str) -> Parts:
    if not _ZOO_NAME.fullmatch(text):
        raise InvalidInput(f"{text!r} is not a model's name. Write it like {example}.")
    return Parts(text)


def _parse_folder(text: str, markers: tuple[str, ...]) -> Parts | None:
    """A path that starts like one. The path of one of `markers` stands for its folder."""
    if not re.match(r"[./~]|[A-Za-z]:/", text):
        return None
    parent, _, name = text.rpartition("/")
    return Parts(parent if parent and name in markers else text)


def _parse_model_file(text: str) -> Parts | None:
    *before, last = _split(text)
    # With a factory after it, `models.pt:build` may as well be a module, and is taken for one.
    may_be_module = before and _is_dotted(before[0])
    for path in [last] if may_be_module else [*before[:1], last]:
        if path.lower().endswith(model_files.WEIGHTS_SUFFIXES):
            raise InvalidInput(model_files.weights_advice(path))
        if path.lower().endswith(".onnx"):
            raise InvalidInput(model_files.unsupported_advice(path, "onnx"))
    is_project = len(before) == 1 and before[0] and not before[0].lower().endswith(".py")
    if last.lower().endswith(model_files.MODEL_SUFFIXES) and (is_project or not before):
        return _in_project(Parts(last, project="".join(before)))
    return None


def _parse_python_file(text: str) -> Parts | None:
    if text.lower().endswith(".py"):
        raise InvalidInput(
            f"{text!r} names no factory. Add the function or class that makes the model, "
            f"as in {text}:build."
        )
    parts = _factory(text)
    return parts if parts and parts.location.lower().endswith(".py") else None


def _parse_python_module(text: str) -> Parts | None:
    parts = _factory(text)
    is_module = parts and _is_dotted(parts.location) and not parts.location.endswith(".zip")
    return parts if is_module else None


def _split(text: str) -> list[str]:
    # A drive letter's colon separates nothing.
    return re.split(r"(?<!^[A-Za-z]):|:(?!/)", text)


def _factory(text: str) -> Parts | None:
    parts = _split(text)
    if not (len(parts) in (2, 3) and all(parts) and _is_dotted(parts[-1])):
        return None
    project, location, factory = ["", *parts][-3:]
    return _in_project(Parts(location, factory, project))


def _in_project(parts: Parts) -> Parts:
    if parts.project and not model_files.is_inside(parts.location):
        raise InvalidInput(f"{parts.location!r} must be a path inside {parts.project!r}.")
    return parts


def _is_dotted(name: str) -> bool:
    return all(part.isidentifier() for part in name.split("."))


_TRANSFORMERS = (
    "transformers.modeling_utils",
    "transformers.models.auto.modeling_auto",
)
_HF_LAYOUT = FolderLayout(hub.MARKERS, hub.model_files)
_MLFLOW_LAYOUT = FolderLayout((mlflow_store.MLMODEL,), mlflow_store.model_files)
# The first load of an exported program takes seconds to import these.
_EXPORT = ("torch._export.serde.serialize",)

# A source is of the first kind that has its prefix and parses it.
KINDS = {
    "torchvision": SourceKind(
        forms=("torchvision:NAME",),
        prefix="torchvision:",
        parse=partial(_parse_zoo_name, example="torchvision:resnet18"),
        preload=("torchvision",),
    ),
    "timm": SourceKind(
        forms=("timm:NAME",),
        prefix="timm:",
        parse=partial(_parse_zoo_name, example="timm:convnext_tiny"),
        preload=("timm",),
    ),
    "hf-folder": SourceKind(
        forms=("hf:./folder",),
        prefix="hf:",
        parse=partial(_parse_folder, markers=_HF_LAYOUT.markers),
        is_local=True,
        layout=_HF_LAYOUT,
        fetch=hub.fetch_base,
        preload=_TRANSFORMERS,
    ),
    "hf": SourceKind(
        forms=("hf:ORG/NAME",),
        prefix="hf:",
        parse=lambda text: Parts(hub.check_name(text)),
        fetch=hub.fetch,
        title=hub.title,
        preload=_TRANSFORMERS,
    ),
    "mlflow-folder": SourceKind(
        forms=("mlflow:./folder",),
        prefix="mlflow:",
        parse=partial(_parse_folder, markers=_MLFLOW_LAYOUT.markers),
        is_local=True,
        layout=_MLFLOW_LAYOUT,
        runs_code=True,
        is_saved_model=True,
        preload=_EXPORT,
    ),
    "mlflow": SourceKind(
        forms=("mlflow:NAME/3", "mlflow:NAME@ALIAS"),
        prefix="mlflow:",
        parse=lambda text: Parts(mlflow_store.check_name(text)),
        layout=_MLFLOW_LAYOUT,
        runs_code=True,
        is_saved_model=True,
        fetch=mlflow_store.fetch,
        pin=mlflow_store.pin,
        title=lambda name: mlflow_store.split_name(name)[0],
        preload=_EXPORT,
    ),
    "model-file": SourceKind(
        forms=("model.pt2", "model.pt", "FOLDER:model.pt"),
        parse=_parse_model_file,
        is_local=True,
        runs_code=True,
        is_saved_model=True,
        title=lambda path: path.removesuffix(".tar").rpartition(".")[0],
        preload=_EXPORT,
    ),
    "file": SourceKind(
        forms=("path/to/file.py:factory", "FOLDER:file.py:factory (or a zip)"),
        parse=_parse_python_file,
        is_local=True,
        runs_code=True,
    ),
    "module": SourceKind(
        forms=("package.module:factory",),
        parse=_parse_python_module,
        runs_code=True,
    ),
}

FORMS = ", ".join(form for kind in KINDS.values() for form in kind.forms)
