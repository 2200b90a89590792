"""Reads a SOURCE. Only its text is looked at, so a server can check one safely."""

import re
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Literal

from catalog.errors import InvalidInput

Kind = Literal["torchvision", "timm", "hf", "hf-folder", "file", "module"]

_FORMS = (
    "Write torchvision:NAME, timm:NAME, hf:ORG/NAME, hf:./folder, path/to/file.py:factory, "
    "package.module:factory, or FOLDER:file.py:factory for a folder or zip."
)
_ZOO_NAME = re.compile(r"\w[\w.-]{0,127}", re.ASCII)
_HUB_NAME = re.compile(r"(\w[\w.-]{0,95}/)?\w[\w.-]{0,95}(@\w[\w./-]{0,127})?", re.ASCII)
_CHECKPOINTS = (".pt", ".pth", ".pth.tar", ".pt2", ".ckpt", ".bin", ".pkl", ".safetensors")


@dataclass(frozen=True)
class Address:
    kind: Kind
    # A zoo or hub name, the path of a config folder or `.py` file, or a dotted module name.
    location: str
    factory: str = ""
    # The folder or zip that holds `location`.
    project: str = ""

    def __str__(self) -> str:
        if self.runs_code:
            return ":".join(filter(None, (self.project, self.location, self.factory)))
        return f"{self.kind.removesuffix('-folder')}:{self.location}"

    @property
    def runs_code(self) -> bool:
        """Whether building the model runs code that the submitter chose."""
        return self.kind in ("file", "module")

    @property
    def local_path(self) -> Path | None:
        """The file, folder or zip that a client must upload, if there is one."""
        if self.project or self.kind in ("file", "hf-folder"):
            return Path(self.project or self.location).expanduser()
        return None

    @property
    def uploaded(self) -> "Address":
        """The same source, relative to the folder that holds the upload of `local_path`."""
        if self.project:
            return replace(self, project="")
        if self.kind == "file":
            return replace(self, location=PurePosixPath(self.location).name)
        return replace(self, location=".") if self.kind == "hf-folder" else self

    @property
    def stays_inside(self) -> bool:
        """Whether it names nothing outside an upload. A server refuses any other."""
        return not self.project and (self.local_path is None or _is_inside(self.location))


def parse_source(text: str) -> Address:
    text = text.strip().replace("\\", "/")
    if not text.isprintable():
        raise InvalidInput(f"The source {text!r} has a control character. {_FORMS}")
    prefix, _, name = text.partition(":")
    match prefix.lower():
        case "torchvision":
            return Address("torchvision", _zoo_name(name, "torchvision:resnet18"))
        case "timm":
            return Address("timm", _zoo_name(name, "timm:convnext_tiny"))
        case "hf":
            return _hugging_face(name.strip())
    return _code(text)


def _zoo_name(name: str, example: str) -> str:
    if not _ZOO_NAME.fullmatch(name.strip()):
        raise InvalidInput(f"{name!r} is not a model's name. Write it like {example}.")
    return name.strip()


def _hugging_face(name: str) -> Address:
    if re.match(r"[./~]|[A-Za-z]:/", name):
        return Address("hf-folder", name.removesuffix("/config.json"))
    if not _HUB_NAME.fullmatch(name) or ".." in name:
        raise InvalidInput(
            f"{name!r} is not a name on the Hugging Face hub. Write hf:ORG/NAME, "
            "hf:ORG/NAME@REVISION, or hf:./folder for a folder with a config.json."
        )
    return Address("hf", name)


def _code(text: str) -> Address:
    # A drive letter's colon separates nothing.
    parts = re.split(r"(?<!^[A-Za-z]):|:(?!/)", text)
    if checkpoint := _checkpoint(parts):
        raise InvalidInput(_checkpoint_advice(checkpoint))
    if parts[-1].endswith(".py"):
        raise InvalidInput(
            f"{text!r} names no factory. Add the function or class that makes the model, "
            f"as in {text}:build."
        )
    if len(parts) in (2, 3) and all(parts) and _is_dotted(parts[-1]):
        project, location, factory = ["", *parts][-3:]
        if project and not _is_inside(location):
            raise InvalidInput(f"{location!r} must be a path inside {project!r}.")
        if location.endswith(".py"):
            return Address("file", location, factory, project)
        if _is_dotted(location) and not location.endswith(".zip"):
            return Address("module", location, factory, project)
    guess = f" Did you mean torchvision:{text}?" if text.isidentifier() else ""
    raise InvalidInput(f"{text!r} is not a source.{guess} {_FORMS}")


def _is_dotted(name: str) -> bool:
    return all(part.isidentifier() for part in name.split("."))


def _is_inside(path: str) -> bool:
    return not re.match(r"[/~]|[A-Za-z]:", path) and ".." not in PurePosixPath(path).parts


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
