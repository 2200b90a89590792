"""Reads a SOURCE. Only its text is looked at, so a server can check one safely."""

from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from catalog.errors import InvalidInput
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
