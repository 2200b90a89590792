"""How each kind of source is written. A parser returns None for text of another kind."""

import re
from pathlib import PurePosixPath
from typing import NamedTuple

from catalog.errors import InvalidInput

_ZOO_NAME = re.compile(r"\w[\w.-]{0,127}", re.ASCII)
_HUB_NAME = re.compile(r"(\w[\w.-]{0,95}/)?\w[\w.-]{0,95}(@\w[\w./-]{0,127})?", re.ASCII)
_CHECKPOINTS = (".pt", ".pth", ".pth.tar", ".pt2", ".ckpt", ".bin", ".pkl", ".safetensors")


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
            "hf:ORG/NAME@REVISION, or hf:./folder for a folder with a config.json."
        )
    return Parts(text)


def python_file(text: str) -> Parts | None:
    if checkpoint := _checkpoint(_split(text)):
        raise InvalidInput(_checkpoint_advice(checkpoint))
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


def _checkpoint(parts: list[str]) -> str | None:
    # With a factory after it, `models.pt:build` may as well be a module, and is taken for one.
    may_be_module = len(parts) > 1 and _is_dotted(parts[0])
    return parts[0] if parts[0].lower().endswith(_CHECKPOINTS) and not may_be_module else None


def _checkpoint_advice(path: str) -> str:
    library = "import torch"
    state = f'torch.load({path!r}, map_location="cpu", weights_only=True)'
    if path.lower().endswith(".safetensors"):
        library += "\n    from safetensors.torch import load_file"
        state = f"load_file({path!r})"
    elif path.lower().endswith(".ckpt"):
        state += '["state_dict"]'
    return f"""\
{path!r} is a checkpoint, and was not loaded: it does not hold the model's code, and loading \
one can run anything. Save this as model.py, edit it, and give model.py:build as the source.

    {library}
    from my_package import MyModel  # your model's class

    def build():
        model = MyModel()
        model.load_state_dict({state})
        return model.eval(), (torch.randn(1, 3, 224, 224),), {{}}  # example args and kwargs
"""
