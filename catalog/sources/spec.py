"""Reads a SOURCE. Only its text is looked at, so a server can check one safely."""

from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path, PurePosixPath

from catalog.errors import InvalidInput
from catalog.names import LATEST, is_version_number, parse_reference
from catalog.sources.kinds import FORMS, KINDS, SourceKind
from catalog.sources.model_files import is_inside


@dataclass(frozen=True)
class SourceSpec:
    # A key of KINDS.
    kind: str
    # A name in a zoo or registry, the path of a file or folder, or a dotted module name.
    location: str
    factory: str = ""
    # The folder or zip that holds `location`.
    project: str = ""

    def __str__(self) -> str:
        parts = (self.project, self.location, self.factory)
        return self.traits.prefix + ":".join(filter(None, parts))

    @property
    def traits(self) -> SourceKind:
        return KINDS[self.kind]

    @property
    def local_path(self) -> Path | None:
        """The file, folder or zip that a client must upload, if there is one."""
        if self.project or self.traits.is_local:
            return Path(self.project or self.location).expanduser()
        return None

    @property
    def uploaded(self) -> "SourceSpec":
        """The same source, relative to the folder that holds the upload of `local_path`."""
        if self.project or not self.traits.is_local:
            return replace(self, project="")
        location = "." if self.traits.layout else PurePosixPath(self.location).name
        return replace(self, location=location)

    @property
    def stays_inside(self) -> bool:
        """Whether it names nothing outside an upload. A server refuses any other."""
        return not self.project and (self.local_path is None or is_inside(self.location))

    def title(self, start: Path) -> str:
        """Text whose last part names the model. `start` is where a relative path starts."""
        if self.traits.layout and self.local_path:
            return (start / self.local_path).resolve().name
        return self.traits.title(self.location) if self.traits.title else str(self)


def is_source(text: str) -> bool:
    """Tell a source from a stored model, whose name may look like `model.pt` or `name:alias`."""
    try:
        spec = parse_source(text)
    except InvalidInput:
        # Its own error then says what is wrong with it.
        return text.lower().startswith("hf:") and "/" in text
    try:
        reference = parse_reference(text)
    except InvalidInput:
        return True
    if spec.traits.prefix:
        return not (is_version_number(reference.version) or reference.version == LATEST)
    if spec.kind == "module":
        package, dot, _ = reference.name.partition(".")
        return Path(f"{package}.py").exists() or bool(dot and find_spec(package))
    return Path(reference.name).exists() or reference.name.endswith(".py")


def parse_source(text: str) -> SourceSpec:
    text = text.strip().replace("\\", "/")
    if not text.isprintable():
        raise InvalidInput(f"The source {text!r} has a control character. Write one of {FORMS}.")
    for name, kind in KINDS.items():
        rest = text[len(kind.prefix) :].strip()
        if text.lower().startswith(kind.prefix) and (parts := kind.parse(rest)):
            return SourceSpec(name, *parts)
    guess = f" Did you mean torchvision:{text}?" if text.isidentifier() else ""
    raise InvalidInput(f"{text!r} is not a source.{guess} Write one of {FORMS}.")
