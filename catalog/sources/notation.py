"""How each kind of source is written. A parser returns None for text of another kind."""

import re
from pathlib import PurePosixPath
from typing import NamedTuple

from catalog.errors import InvalidInput
from catalog.sources import model_files

_ZOO_NAME = re.compile(r"\w[\w.-]{0,127}", re.ASCII)
_HUB_NAME = re.compile(
    r"(?P<repository>(\w[\w.-]{0,95}/)?\w[\w.-]{0,95})"
    r"(@(?P<revision>\w[\w./-]{0,127}))?(:(?P<part>\w[\w.-]{0,95}))?",
    re.ASCII,
)
_MLFLOW_NAME = re.compile(
    r"(?P<model>.+?)(?:/(?P<version>[0-9]{1,18})|/latest|@(?P<alias>[\w-]+))?"
)


class Parts(NamedTuple):
    location: str
    factory: str = ""
    project: str = ""


def zoo_name(text: str, example: str) -> Parts:
    if not _ZOO_NAME.fullmatch(text):
        raise InvalidInput(f"{text!r} is not a model's name. Write it like {example}.")
    return Parts(text)


def folder(text: str, markers: tuple[str, ...]) -> Parts | None:
    """A path that starts like one. The path of one of `markers` stands for its folder."""
    if not re.match(r"[./~]|[A-Za-z]:/", text):
        return None
    parent, _, name = text.rpartition("/")
    return Parts(parent if parent and name in markers else text)


def hub_name(text: str) -> Parts:
    if not _HUB_NAME.fullmatch(text) or ".." in text:
        raise InvalidInput(
            f"{text!r} is not a name on the Hugging Face hub. Write hf:ORG/NAME, "
            "hf:ORG/NAME@REVISION, hf:ORG/NAME:unet for a part of a pipeline, or hf:./folder for a "
            "folder with a config.json."
        )
    return Parts(text)


def split_hub_name(name: str) -> tuple[str, str | None, str | None]:
    """Return the repository, and its revision and folder if they are given."""
    match = _HUB_NAME.fullmatch(name)
    assert match is not None
    return match["repository"], match["revision"], match["part"]


def hub_title(name: str) -> str:
    repository, _, part = split_hub_name(name)
    return f"{repository}-{part}" if part else repository


def mlflow_name(text: str) -> Parts:
    name = text.removeprefix("models:/")
    if not name or ":" in name or "/" in split_mlflow_name(name)[0]:
        raise InvalidInput(
            f"{text!r} is not a model in MLflow's registry. Write mlflow:NAME/3, "
            "mlflow:NAME@ALIAS, or mlflow:./folder for a folder with an MLmodel file."
        )
    return Parts(name)


def split_mlflow_name(name: str) -> tuple[str, str | int | None, str | None]:
    """Return the model, and its version or alias. With neither, the newest version is meant."""
    match = _MLFLOW_NAME.fullmatch(name)
    assert match is not None
    return match["model"], match["version"], match["alias"]


def model_file(text: str) -> Parts | None:
    *before, last = _split(text)
    # With a factory after it, `models.pt:build` may as well be a module, and is taken for one.
    may_be_module = before and _is_dotted(before[0])
    for path in [last] if may_be_module else [*before[:1], last]:
        if path.lower().endswith(model_files.WEIGHTS_SUFFIXES):
            raise InvalidInput(model_files.weights_advice(path))
        if path.lower().endswith(".onnx"):
            raise InvalidInput(model_files.unsupported_advice(path, "onnx"))
    is_project = len(before) == 1 and before[0] and not before[0].endswith(".py")
    if last.lower().endswith(model_files.MODEL_SUFFIXES) and (is_project or not before):
        return _in_project(Parts(last, project="".join(before)))
    return None


def python_file(text: str) -> Parts | None:
    if text.endswith(".py"):
        raise InvalidInput(
            f"{text!r} names no factory. Add the function or class that makes the model, "
            f"as in {text}:build."
        )
    parts = _factory(text)
    return parts if parts and parts.location.endswith(".py") else None


def python_module(text: str) -> Parts | None:
    parts = _factory(text)
    is_module = parts and _is_dotted(parts.location) and not parts.location.endswith(".zip")
    return parts if is_module else None


def is_inside(path: str) -> bool:
    return not re.match(r"[/~]|[A-Za-z]:", path) and ".." not in PurePosixPath(path).parts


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
    if parts.project and not is_inside(parts.location):
        raise InvalidInput(f"{parts.location!r} must be a path inside {parts.project!r}.")
    return parts


def _is_dotted(name: str) -> bool:
    return all(part.isidentifier() for part in name.split("."))
