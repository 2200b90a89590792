"""What a name in a question selects. Memory and Neo4j read names by this one rule."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Literal, NamedTuple

from catalog.errors import NotFound, unknown
from catalog.graph.analysis.index import GraphIndex, check_name
from catalog.graph.answers import By

_NUMBERED = re.compile(r"(.*)#([0-9]{1,18})", re.DOTALL)


class Selection(NamedTuple):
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


def select(index: GraphIndex, name: str, by: By = "module") -> Selection:
    """A module's own name wins over `path#k`, `input:NAME` and `output:NAME`."""
    if found := find_selection(lambda name: _find_module(index, name), check_name(name), by):
        return found
    if (numbered := _NUMBERED.fullmatch(name)) and (module := _find_module(index, numbered[1])):
        made = f"{len(module.calls):,} known, numbered from 0" if module.calls else "none known"
        text = f"There is no call {name!r}. Of the calls through {numbered[1]!r}, there are {made}."
        raise NotFound(" ".join([text, *index.unknowns()]))
    if name in index.ports:
        return Selection("port", name)
    kind, colon, rest = name.partition(":")
    if colon and kind in ("input", "output"):
        known = [port.name for port in index.ports.values() if port.kind == kind]
        listed = f"It has: {', '.join(known[:20])}." if known else f"It has no named {kind}."
        raise unknown(kind, rest, known, " ".join([listed, *index.unknowns()]))
    raise unknown("layer", name, index.modules)


def find_selection(
    find_module: Callable[[str], NamedModule | None], name: str, by: By = "module"
) -> Selection | None:
    """Return the module or the calls that have this name, if any do."""
    if module := find_module(name):
        if by == "call" and module.has_calls:
            return _calls(module, module.calls.values())
        return Selection("module", module.path, module.depth, not module.is_layer)
    if (numbered := _NUMBERED.fullmatch(name)) and (module := find_module(numbered[1])):
        position = module.calls.get(int(numbered[2]))
        return None if position is None else _calls(module, [position])
    return None


def _find_module(index: GraphIndex, name: str) -> NamedModule | None:
    if (module := index.modules.get(name)) is None:
        return None
    calls, by_path = index.calls.calls, index.calls.by_path
    return NamedModule(
        module.path,
        index.depth(module.path),
        module.is_layer,
        has_calls=any(path in by_path for path in (module.path, *module.aliases)),
        calls={calls[position].number: position for position in by_path.get(name, ())},
        call_depth=index.depth(name),
    )


def _calls(module: NamedModule, calls: Iterable[int]) -> Selection:
    positions = tuple(sorted(calls))
    return Selection("calls", module.path, module.call_depth, not module.is_layer, positions)
