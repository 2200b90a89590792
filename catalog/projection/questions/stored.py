"""Asks a stored graph, and gives the same bodies as a `Graph` does in memory."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from catalog.errors import NotFound, unknown
from catalog.graph.analysis.flow import Question
from catalog.graph.analysis.index import check_depth, check_units, no_backward_pass
from catalog.graph.answers import Cost
from catalog.projection.questions import listings, walks
from catalog.projection.questions.fragments import GRAPH, each_module
from catalog.projection.schema import BACKWARD, FORWARD, Pass
from catalog.projection.values import read_shape
from catalog.storage.database import Reads, Record

_NAMES = f"""\
{GRAPH}
RETURN g.ops AS ops, COLLECT {{ {each_module("m")} RETURN [m.path] + m.aliases }} AS names"""


class Window(NamedTuple):
    """Which of a list's items to return."""

    skip: int = 0
    limit: int = 2**31 - 1


class StoredGraph(NamedTuple):
    """Each answer holds its query in `cypher`, and that query's `parameters`."""

    db: Reads
    graph: str
    window: Window = Window()

    def related(self, question: Question, of: str, depth: int | None, *, grad: bool) -> Record:
        check_depth(depth)
        answer = self._list(_walk(question, grad), {"of": of}, depth=depth)
        _read_shapes(answer["inputs"])
        return answer

    def path(self, a: str, b: str, *, grad: bool) -> Record:
        return self._list(walks.path(_pass(grad)), {"a": a, "b": b})

    def edges(self, depth: int | None, types: Sequence[str] | None, *, grad: bool) -> Record:
        check_units(depth, types)
        if types is not None:
            return self._list(walks.unit_edges(_pass(grad), by_type=True), {}, types=list(types))
        if depth is not None:
            return self._list(walks.unit_edges(_pass(grad), by_type=False), {}, depth=depth)
        return self._list(walks.layer_edges(_pass(grad)), {})

    def tree(self, module: str, depth: int | None) -> Record:
        check_depth(depth, "the module")
        answer = self._list(listings.TREE, {"module": module}, depth=depth)
        for item in answer["items"]:
            item["settings"] = json.loads(item["settings"])
        return answer

    def ops(self, module: str, *, reverse: bool) -> Record:
        answer = self._list(listings.ops(reverse=reverse), {"module": module})
        for item in answer["items"]:
            _read_op(item)
        return answer

    def op(self, index: int) -> Record:
        answer = self._ask(listings.ONE_OP, {"index": index})
        if answer is None:
            count = self._names()["ops"]
            raise NotFound(f"There is no op {index}. This graph has {count}, numbered from 0.")
        _read_op(answer["op"])
        _read_shapes(answer["inputs"] + answer["outputs"])
        return answer

    def costliest(self, by: Cost) -> Record:
        return self._list(listings.costliest(by), {})

    def findings(self) -> Record:
        """Return what was found when the graph was written."""
        for row in self.db.read(listings.FINDINGS, graph=self.graph):
            answer: Record = json.loads(row["findings"])
            answer["items"] = answer["items"][self.window.skip :][: self.window.limit]
            return answer | {"cypher": listings.FINDINGS, "parameters": {"graph": self.graph}}
        raise self._gone()

    def _list(self, query: str, modules: dict[str, str], **others: Any) -> Record:
        others |= self.window._asdict()
        answer = self._ask(query, modules | others)
        if answer is None:
            # Only a module's first name is indexed, so another costs a second try.
            paths = {name: names[0] for names in self._names()["names"] for name in names}
            for name in modules.values():
                if name not in paths:
                    raise unknown("layer", name, paths)
            answer = self._ask(query, {key: paths[name] for key, name in modules.items()} | others)
        if answer is None:
            raise self._gone()
        return answer

    def _ask(self, query: str, parameters: dict[str, Any]) -> Record | None:
        parameters = {"graph": self.graph, **parameters}
        for row in self.db.read(query, **parameters):
            return _answer(row, query, parameters)
        return None

    def _names(self) -> Record:
        for row in self.db.read(_NAMES, graph=self.graph):
            return row
        raise self._gone()

    def _gone(self) -> NotFound:
        return NotFound(f"There is no graph {self.graph}. Its version may just have been deleted.")


def related_in_one_trip(
    db: Reads,
    version: tuple[str, Record],
    window: Window,
    question: Question,
    of: str,
    depth: int | None,
    *,
    grad: bool,
) -> Record | None:
    """Find a version's graph and walk it. `version` is a clause that binds `v`, with parameters."""
    check_depth(depth)
    query = _walk(question, grad)
    parameters = {"of": of, "depth": depth, **window._asdict()}
    head = f"{version[0]} MATCH (v)-[:HAS_GRAPH]->(g) WITH g LIMIT 1"
    joined = f"{head}{query.removeprefix(GRAPH)}, g.id AS graph"
    for row in db.read(joined, **version[1], **parameters):
        answer = _answer(row, query, {"graph": row.pop("graph"), **parameters})
        _read_shapes(answer["inputs"])
        return answer
    return None


def _walk(question: Question, grad: bool) -> str:
    walk = walks.neighbours if question in ("feeders", "consumers") else walks.reachable
    return walk(_pass(grad), backwards=question in ("feeders", "upstream"))


def _answer(row: Record, query: str, parameters: Record) -> Record:
    if not row.pop("has_backward", True):
        raise no_backward_pass()
    row["blind_spots"] = json.loads(row["blind_spots"])
    return row | {"cypher": query, "parameters": parameters}


def _pass(grad: bool) -> Pass:
    return BACKWARD if grad else FORWARD


def _read_op(item: Record) -> None:
    item["arguments"] = json.loads(item["arguments"])
    item["shapes"] = [read_shape(shape) for shape in item["shapes"]]


def _read_shapes(tensors: list[Record]) -> None:
    for tensor in tensors:
        tensor["shape"] = read_shape(tensor["shape"])
