"""Looks up a stored graph's names, for `catalog.graph.analysis.subjects`."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from catalog.errors import NotFound
from catalog.graph.analysis.subjects import NamedModule
from catalog.projection.questions.fragments import GRAPH, each, module_named
from catalog.projection.schema import LAYOUT
from catalog.storage.database import Reads

_MODULE = """RETURN m {.path, .depth, .is_layer, has_calls: EXISTS { (m)-[:HAS_CALL]->() },
    calls: [(m)-[:HAS_CALL]->(c) WHERE c.path = $name | [c.number, c.index, c.depth]]}"""
# Only a module's first name is indexed.
_BY_PATH = f"COLLECT {{ {module_named('m', '$name')} {_MODULE} }}"
_BY_ALIAS = f"COLLECT {{ {each('Module', 'm')} WHERE $name IN m.aliases {_MODULE} }}"
_MODULE_NAMES = f"""COLLECT {{ {each("Module", "m")}
    WITH m ORDER BY m.index UNWIND [m.path] + m.aliases AS name RETURN name }}"""
_PORT_NAMES = f"COLLECT {{ {each('Port', 'p')} RETURN p.name ORDER BY p.index }}"
_TYPE_NAMES = f"COLLECT {{ {each('Usage', 'u')} WHERE u.kind = 'type' RETURN u.name }}"


class StaleProjection(Exception):
    """An earlier release made this graph's nodes, and they have not been rebuilt yet."""


class StoredNames(NamedTuple):
    db: Reads
    graph: str

    def find_module(self, name: str) -> NamedModule | None:
        for m in self._read(_BY_PATH, name=name) or self._read(_BY_ALIAS, name=name):
            calls = {number: position for number, position, _ in m["calls"]}
            depth = m["calls"][0][2] if calls else m["depth"]
            return NamedModule(m["path"], m["depth"], m["is_layer"], m["has_calls"], calls, depth)
        return None

    def module_names(self) -> Iterable[str]:
        return list(self._read(_MODULE_NAMES))

    def port_names(self) -> Iterable[str]:
        return list(self._read(_PORT_NAMES))

    def type_names(self) -> set[str]:
        return set(self._read(_TYPE_NAMES))

    def unknowns(self) -> list[str]:
        return list(self._read("g.unknown"))

    def op_count(self) -> int:
        """Raise instead if the graph is gone or stale."""
        return int(self._read("g.ops"))

    def _read(self, expression: str, **parameters: Any) -> Any:
        query = f"{GRAPH}\nRETURN g.layout AS layout, {expression} AS value"
        for row in self.db.read(query, graph=self.graph, **parameters):
            if row["layout"] != LAYOUT:
                raise StaleProjection(self.graph)
            return row["value"]
        raise NotFound(f"There is no graph {self.graph}. Its version may just have been deleted.")
