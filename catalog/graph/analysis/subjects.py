"""What a name in a question stands for. Memory and Neo4j read names by this one rule."""

import re
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple, Protocol

from catalog.errors import InvalidInput, NotFound, unknown
from catalog.graph.answers import By

_NUMBERED = re.compile(r"(.*)#([0-9]{1,18})", re.DOTALL)
_PORT_KINDS = ("input", "output")


class Subject(NamedTuple):
    """A module with all its calls, some calls of one module, an input or an output."""

    kind: Literal["module", "calls", "port"]
    # The module's first name, or the port's full name.
    path: str
    # Levels below the root. A container is answered with the modules at its own depth.
    depth: int = 0
    is_container: bool = False
    calls: tuple[int, ...] = ()

    def level(self, depth: int | None) -> int | None:
        """Return the depth of the units that answer, where None stands for layers."""
        return self.depth if depth is None and self.is_container else depth


class NamedModule(NamedTuple):
    path: str
    depth: int
    is_layer: bool
    has_calls: bool
    # The calls made through the name that was looked up, as positions by number, and its depth.
    calls: Mapping[int, int]
    call_depth: int


class Names(Protocol):
    """A graph's names, wherever it is kept."""

    def find_module(self, name: str) -> NamedModule | None: ...
    def module_names(self) -> Iterable[str]: ...
    def port_names(self) -> Iterable[str]: ...
    def unknowns(self) -> list[str]: ...


def resolve(names: Names, name: str, by: By = "module") -> Subject:
    """A module's own name wins over `path#k`, `input:NAME` and `output:NAME`."""
    if module := names.find_module(check_name(name)):
        if by == "call" and module.has_calls:
            return _calls(module, module.calls.values())
        return Subject("module", module.path, module.depth, not module.is_layer)
    if (numbered := _NUMBERED.fullmatch(name)) and (module := names.find_module(numbered[1])):
        if (number := int(numbered[2])) in module.calls:
            return _calls(module, [module.calls[number]])
        made = f"{len(module.calls):,} known, numbered from 0" if module.calls else "none known"
        text = f"There is no call {name!r}. Of the calls through {numbered[1]!r}, there are {made}."
        raise NotFound(" ".join([text, *names.unknowns()]))
    kind, colon, rest = name.partition(":")
    if colon and kind in _PORT_KINDS:
        ports = [port for port in names.port_names() if port.startswith(f"{kind}:")]
        if name in ports:
            return Subject("port", name)
        known = [port.partition(":")[2] for port in ports]
        listed = f"It has: {', '.join(known[:20])}." if known else f"It has no named {kind}."
        raise unknown(kind, rest, known, " ".join([listed, *names.unknowns()]))
    raise unknown("layer", name, names.module_names())


def check_name(name: str) -> str:
    if not isinstance(name, str):
        raise InvalidInput(
            f"Name a module by its path in named_modules(), not by a {type(name).__name__}."
        )
    return name


def _calls(module: NamedModule, calls: Iterable[int]) -> Subject:
    positions = tuple(sorted(calls))
    return Subject("calls", module.path, module.call_depth, not module.is_layer, positions)
