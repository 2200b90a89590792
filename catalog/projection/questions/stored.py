"""Asks a stored graph, and gives the same bodies as a `Graph` does in memory."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from catalog.graph.analysis.flow import Relation
from catalog.graph.analysis.index import (
    absent_types,
    check_choice,
    check_depth,
    check_units,
    no_backward_pass,
)
from catalog.graph.analysis.listings import no_op, tree_root
from catalog.graph.analysis.subjects import Subject, resolve
from catalog.graph.analysis.walks import is_inside
from catalog.graph.answers import By
from catalog.graph.figures import COSTS
from catalog.projection.questions import listings, walks
from catalog.projection.questions.fragments import GRAPH
from catalog.projection.questions.names import StaleProjection, StoredNames
from catalog.projection.questions.units import Grouping
from catalog.projection.schema import BACKWARD, FORWARD, Pass
from catalog.projection.values import read_shape
from catalog.storage.database import Reads, Record

Types = Sequence[str] | None


class Window(NamedTuple):
    """Which of a list's items to return."""

    skip: int = 0
    limit: int = 2**31 - 1


class Query(NamedTuple):
    cypher: str
    parameters: Record


class StoredGraph(NamedTuple):
    """A method for each function in the table of questions that has Cypher, under the same name.

    Each answer holds its query in `cypher`, and that query's `parameters`. Any of them may raise
    StaleProjection.
    """

    db: Reads
    graph: str
    window: Window = Window()
    # Return only the query, for an answer that comes from the document.
    is_dry_run: bool = False

    @property
    def names(self) -> StoredNames:
        return StoredNames(self.db, self.graph)

    def related(
        self,
        question: Relation,
        layer: str,
        depth: int | None = None,
        types: Types = None,
        by: By = "module",
        grad: bool = False,
    ) -> Record:
        check_units(depth, types, by)
        answer = self._about([layer], by, lambda of: _walk(question, of, depth, types, by, grad))
        return self._warn(answer, types)

    def path(self, a: str, b: str, by: By = "module", grad: bool = False) -> Record:
        def query(first: Subject, last: Subject) -> Query:
            is_inner = is_inside(first, last)
            inner = {"a_is_inner": is_inner, "b_is_inner": first == last or not is_inner}
            cypher = walks.path(_pass(grad), first.kind, last.kind, by)
            return Query(cypher, _parameters({"a": first, "b": last}, **inner))

        check_units(None, None, by)
        return self._about([a, b], by, query)

    def edges(
        self, depth: int | None = None, types: Types = None, by: By = "module", grad: bool = False
    ) -> Record:
        check_units(depth, types, by)
        if depth is None and types is None and by == "module":
            query = Query(walks.layer_edges(_pass(grad)), {})
        else:
            cypher = walks.unit_edges(_pass(grad), Grouping(by, types is not None))
            query = Query(cypher, _parameters({}, depth=depth, types=types))
        return self._warn(self._about([], by, lambda: query), types)

    def tree(self, module: str = "", depth: int | None = None) -> Record:
        def query(top: Subject) -> Query:
            return Query(listings.TREE, {"module": tree_root(top), "depth": depth})

        check_depth(depth, "the module")
        answer = self._about([module], "module", query)
        for item in answer.get("items", ()):
            item["settings"] = json.loads(item["settings"])
        return answer

    def ops(self, module: str = "", reverse: bool = False) -> Record:
        def query(asked: Subject) -> Query:
            return Query(listings.ops(asked.kind, reverse=reverse), _parameters({"module": asked}))

        answer = self._about([module], "module", query)
        for item in answer.get("items", ()):
            _read_op(item)
        return answer

    def op(self, index: int) -> Record:
        answer = self._run(Query(listings.ONE_OP, {"index": index}))
        if answer is None:
            count = self.names.op_count()
            raise StaleProjection(self.graph) if 0 <= index < count else no_op(index, count)
        if not self.is_dry_run:
            _read_op(answer["op"])
            _read_shapes(answer["outputs"])
        return answer

    def costliest(self, by: str = "flops") -> Record:
        check_choice("cost", by, COSTS)
        return self._about([], "module", lambda: Query(listings.costliest(by), {}))

    def findings(self) -> Record:
        """Return what was found when the graph's nodes were made."""
        answer = self._about([], "module", lambda: Query(listings.FINDINGS, {}))
        if "findings" in answer:
            answer = json.loads(answer.pop("findings")) | answer
            answer["items"] = answer["items"][self.window.skip :][: self.window.limit]
        return answer

    def _about(self, names: Sequence[str], by: By, make: Callable[..., Query]) -> Record:
        """Run the query that `make` gives for what these names stand for."""

        def run(subjects: list[Subject]) -> Record | None:
            cypher, parameters = make(*subjects)
            return self._run(Query(cypher, parameters | self.window._asdict()))

        # Most names are modules' first names, which need no lookup.
        is_worth_a_try = by == "module" and not self.is_dry_run
        if is_worth_a_try and (answer := run([Subject("module", name) for name in names])):
            return answer
        self.names.op_count()
        if answer := run([resolve(self.names, name, by) for name in names]):
            return answer
        raise StaleProjection(self.graph)

    def _run(self, query: Query) -> Record | None:
        parameters = {"graph": self.graph, **query.parameters}
        if self.is_dry_run:
            return {"cypher": query.cypher, "parameters": parameters}
        for row in self.db.read(query.cypher, **parameters):
            return _answer(row, query.cypher, parameters)
        return None

    def _warn(self, answer: Record, types: Types) -> Record:
        return answer | {"warnings": absent_types(types, self.names.type_names()) if types else []}


def related_in_one_trip(
    db: Reads,
    version: tuple[str, Record],
    window: Window,
    question: Relation,
    layer: str,
    depth: int | None,
    grad: bool,
) -> Record | None:
    """Find a version's graph and walk it. `version` is a clause that binds `v`, with parameters."""
    check_depth(depth)
    cypher, parameters = _walk(question, Subject("module", layer), depth, None, "module", grad)
    parameters |= window._asdict()
    head = f"{version[0]} MATCH (v)-[:HAS_GRAPH]->(g) WITH g LIMIT 1"
    joined = f"{head}{cypher.removeprefix(GRAPH)}, g.id AS graph"
    for row in db.read(joined, **version[1], **parameters):
        return _answer(row, cypher, {"graph": row.pop("graph"), **parameters}) | {"warnings": []}
    return None


def _walk(
    question: Relation, of: Subject, depth: int | None, types: Types, by: By, grad: bool
) -> Query:
    cypher = walks.related(
        _pass(grad),
        of.kind,
        Grouping(by, types is not None),
        backwards=question in ("feeders", "upstream"),
        is_direct=question in ("feeders", "consumers"),
    )
    # The query finds a module's own level, since its name may not have been looked up.
    level = depth if of.kind == "module" else of.level(depth)
    return Query(cypher, _parameters({"of": of}, depth=level, types=types))


def _parameters(subjects: Mapping[str, Subject], **options: Any) -> Record:
    """Neo4j plans again for each type and size of a parameter, so those that vary go in a map."""
    options |= {
        f"{name}_calls": list(of.calls) for name, of in subjects.items() if of.kind == "calls"
    }
    return {**{name: subject.path for name, subject in subjects.items()}, "options": options}


def _answer(row: Record, query: str, parameters: Mapping[str, Any]) -> Record:
    if not row.pop("has_backward", True):
        raise no_backward_pass()
    for name in row.keys() & {"blind_spots", "steering_inputs"}:
        row[name] = json.loads(row[name])
    _read_shapes(row.get("inputs", []))
    return row | {"cypher": query, "parameters": parameters}


def _pass(grad: bool) -> Pass:
    return BACKWARD if grad else FORWARD


def _read_op(item: Record) -> None:
    item["arguments"] = json.loads(item["arguments"])
    item["all_arguments"] = json.loads(item["all_arguments"] or "null")
    item["shapes"] = [read_shape(shape) for shape in item["shapes"]]


def _read_shapes(tensors: list[Record]) -> None:
    for tensor in tensors:
        tensor["shape"] = read_shape(tensor["shape"])
