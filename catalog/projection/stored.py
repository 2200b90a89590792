"""Answers questions in Cypher, by reading what the projection wrote.

Each answer has the same body as in memory, and shows the query that gave its items. Those queries
use only the documented schema, so that users can copy and change them.

Each lookup names its index. Neo4j's statistics cover all graphs at once, or none when it has just
been set up, and must not talk it into a scan.
"""

import json
from collections.abc import Iterable, Mapping
from typing import Any, get_args

from catalog.graph.analysis.flow import Relation
from catalog.graph.analysis.selection import NamedModule, Selection, find_selection
from catalog.graph.answers import By
from catalog.graph.figures import FIGURES, TOTALS
from catalog.projection.schema import LAYOUT, read_shapes
from catalog.storage.database import Reads, Record
from catalog.storage.store import Store


def _fields(*names: str) -> str:
    return "{" + ", ".join(f".{name}" for name in names) + "}"


_MODULE_FIELDS = ("type", "is_layer", "calls", "params", "trainable_params", "source", *TOTALS)
_MODULE = _fields(*_MODULE_FIELDS)
_CALL = _fields("name", "index", "first_op", "last_op", "inputs", "outputs", *TOTALS)
_OP = _fields("index", "name", "module", "call", "arguments", "all_arguments", "aten", "source")
_OP_FIGURES = _fields(*(figure.name for figure in FIGURES))

# For a container, FEEDS becomes CONTAINER_FEEDS. For gradients, it becomes GRAD_FEEDS.
_OF_MODULE: dict[Relation, str] = {
    "feeders": f"""\
MATCH (m:Module)-[e:FEEDS]->(own:Module {{graph: $graph, path: $layer}})
USING INDEX SEEK own:Module(graph, path)
RETURN m.path AS path, e.through AS through,
  m {_MODULE} AS module,
  COLLECT {{
    UNWIND e.source_calls AS index
    MATCH (c:Call {{graph: $graph, index: index}}) USING INDEX SEEK c:Call(graph, index)
    RETURN c {_CALL}
  }} AS calls
ORDER BY e.source_step""",
    "consumers": f"""\
MATCH (own:Module {{graph: $graph, path: $layer}})-[e:FEEDS]->(m:Module)
USING INDEX SEEK own:Module(graph, path)
RETURN m.path AS path, e.through AS through,
  m {_MODULE} AS module,
  COLLECT {{
    UNWIND e.target_calls AS index
    MATCH (c:Call {{graph: $graph, index: index}}) USING INDEX SEEK c:Call(graph, index)
    RETURN c {_CALL}
  }} AS calls
ORDER BY e.target_step""",
}
_OF_CALLS: dict[Relation, str] = {
    "feeders": f"""\
MATCH (own:Module {{graph: $graph, path: $layer}})-[:HAS_CALL]->(asked:Call)
USING INDEX SEEK own:Module(graph, path)
WHERE asked.name IN $calls
MATCH (m:Module)-[:HAS_CALL]->(c:Call)-[e:FEEDS]->(asked)
RETURN m.path AS path, e.through AS through,
  m {_MODULE} AS module,
  [c {_CALL}] AS calls
ORDER BY c.index""",
    "consumers": f"""\
MATCH (own:Module {{graph: $graph, path: $layer}})-[:HAS_CALL]->(asked:Call)
USING INDEX SEEK own:Module(graph, path)
WHERE asked.name IN $calls
MATCH (asked)-[e:FEEDS]->(c:Call)<-[:HAS_CALL]-(m:Module)
RETURN m.path AS path, e.through AS through,
  m {_MODULE} AS module,
  [c {_CALL}] AS calls
ORDER BY c.index""",
    "upstream": f"""\
MATCH (own:Module {{graph: $graph, path: $layer}})-[:HAS_CALL]->(asked:Call)
USING INDEX SEEK own:Module(graph, path)
WHERE asked.name IN $calls
MATCH (asked)<-[:FEEDS*]-(c)
WITH DISTINCT c
MATCH (m:Module)-[:HAS_CALL]->(c)
RETURN m.path AS path,
  m {_MODULE} AS module,
  [c {_CALL}] AS calls
ORDER BY c.index""",
    "downstream": f"""\
MATCH (own:Module {{graph: $graph, path: $layer}})-[:HAS_CALL]->(asked:Call)
USING INDEX SEEK own:Module(graph, path)
WHERE asked.name IN $calls
MATCH (asked)-[:FEEDS*]->(c)
WITH DISTINCT c
MATCH (m:Module)-[:HAS_CALL]->(c)
RETURN m.path AS path,
  m {_MODULE} AS module,
  [c {_CALL}] AS calls
ORDER BY c.index""",
}
_TREE = f"""\
MATCH (top:Module {{graph: $graph, path: $module}})-[:HAS_CHILD*0..]->(m)
USING INDEX SEEK top:Module(graph, path)
WHERE $depth IS NULL OR m.depth - top.depth <= $depth
WITH DISTINCT m ORDER BY m.index SKIP $skip LIMIT $limit
RETURN m.path AS path, m {{.depth, .aliases, .settings, .shape, .symbolic_shape}} AS details,
  m {_MODULE} AS module"""
_OPS = f"""\
MATCH (op:Op {{graph: $graph}}) USING INDEX SEEK op:Op(graph, index)
WHERE $first <= op.index <= $last AND $module IN op.scope
WITH op ORDER BY op.graph, op.index SKIP $skip LIMIT $limit
RETURN op {_OP} AS op,
  op {_OP_FIGURES} AS figures,
  COLLECT {{ MATCH (c:Call {{graph: $graph, index: last(op.stack)}})
    USING INDEX SEEK c:Call(graph, index) RETURN c.name }} AS call,
  COLLECT {{ MATCH (t:Tensor)-[r:INPUT_TO]->(op) WHERE r.position IS NOT NULL
    RETURN t.name ORDER BY r.position }} AS inputs,
  COLLECT {{ MATCH (op)-[r:PRODUCES]->(t:Tensor)
    RETURN t {{.name, .shape, .symbolic_shape}} ORDER BY r.position }} AS outputs"""

# These find what a name stands for, and what every answer says about its graph.
_FOUND = """
RETURN m {.path, .index, .depth, .is_layer, .first_op, .last_op, .inputs, .outputs} AS module,
  [(m)-[:HAS_CALL]->(c) |
    c {.name, .path, .index, .number, .depth, .first_op, .last_op, .inputs, .outputs}] AS calls,
  COLLECT { MATCH (g:Graph {id: $graph}) USING INDEX SEEK g:Graph(id) WHERE g.layout = $layout
    RETURN g {.readable, .overlapping, .about, .blind_spots} } AS graph"""
_BY_PATH = (
    "MATCH (m:Module {graph: $graph, path: $name}) USING INDEX SEEK m:Module(graph, path)" + _FOUND
)
_BY_ALIAS = (
    """MATCH (m:Module {graph: $graph}) USING INDEX SEEK m:Module(graph)
WHERE $name IN m.aliases"""
    + _FOUND
)
_IS_WHOLE = """MATCH (g:Graph {id: $graph}) USING INDEX SEEK g:Graph(id)
WHERE g.layout = $layout RETURN g.id"""

_ANY_LAYER = """MATCH (m:Module {is_layer: true, calls: 1})
RETURN m.graph AS graph, m.path AS path LIMIT 1"""
# Java compiles the code that reads an answer only once it has run a few times.
_WARM_UP_ROUNDS = 5

# Neo4j walks once from each call that is asked about.
_MOST_WALKS = 32


class StoredGraph:
    """Answers one question. It gives None where the document must answer instead.

    That is so for a name that is no module's or call's, for a graph that an earlier release wrote,
    and where the graph lacks relationships that give the exact answer.
    """

    def __init__(self, db: Reads, graph: str) -> None:
        self._db = db
        self._graph = graph
        # What the name's lookup found: the Graph node, a module, and its calls by index.
        self._about: Record = {}
        self._module: Record = {}
        self._calls: dict[int, Record] = {}

    def ask(self, question: Any, arguments: Mapping[str, Any], skip: int, limit: int) -> Any:
        """Answer a question that `Question.has_query` allows, with `limit` items from `skip`."""
        if question == "tree":
            return self._tree(skip, limit, **arguments)
        if question == "ops":
            return self._ops(skip, limit, **arguments)
        body = self._related(question, arguments["layer"], arguments["by"], arguments["grad"])
        return body and body | {"items": body["items"][skip : skip + limit]}

    def _related(self, relation: Relation, layer: str, by: By, grad: bool) -> Record | None:
        asked = find_selection(self._find_module, layer, by)
        if asked is None or (by == "call" and not asked.calls):
            return None
        is_direct = relation in ("feeders", "consumers")
        calls = [self._calls[index] for index in asked.calls or sorted(self._calls)]
        parameters: Record = {"layer": asked.path}
        # The modules or calls that an input or an output must touch to be in the answer.
        touching = [self._module] if asked.kind == "module" or asked.is_container else calls
        if is_direct and asked.kind == "module":
            query, needs = _OF_MODULE[relation], ["containers" if asked.is_container else "layers"]
        elif is_direct and asked.is_container and by == "call" and self._is_whole_module(calls[0]):
            query, needs = _OF_MODULE[relation], ["containers", f"calls at depth {asked.depth}"]
        elif asked.is_container or (not is_direct and len(calls) > _MOST_WALKS):
            return None
        else:
            query, needs = _OF_CALLS[relation], ["calls" if is_direct else "walks"]
            parameters["calls"] = [call["name"] for call in calls]
        if grad:
            query = query.replace(":FEEDS", ":GRAD_FEEDS").replace("BY c.index", "BY c.index DESC")
        if asked.is_container:
            query = query.replace("[e:", "[e:CONTAINER_")
        lacking = {f"{kind} grad" if grad else kind for kind in needs} - {*self._about["readable"]}
        if lacking or asked.path in self._about["overlapping"]:
            return None
        if (body := self._run(query, parameters)) is None:
            return None

        rows, about = body.pop("rows"), json.loads(self._about["about"])
        if not is_direct:
            touching = [*touching, *(call for row in rows for call in row["calls"])]
            if asked.kind == "module":
                rows = [row for row in rows if row["path"] != asked.path]
        for ports, relations in (
            ("inputs", ("feeders", "upstream")),
            ("outputs", ("consumers", "downstream")),
        ):
            names = {name for unit in touching for name in unit[ports] or ()}
            is_wanted = relation in relations and not grad
            about[ports] = [port for port in about[ports] if is_wanted and port["name"] in names]
        items = _related_items(rows, by)
        return None if items is None else {"items": items, **about, "warnings": [], **body}

    def _is_whole_module(self, call: Record) -> bool:
        module = self._module
        return bool((call["name"], call["first_op"]) == (module["path"], module["first_op"]))

    def _tree(self, skip: int, limit: int, module: str, depth: int | None) -> Record | None:
        asked = find_selection(self._find_module, module)
        if asked is None or (depth is not None and depth < 0):
            return None
        parameters = {"module": asked.path, "depth": depth, "skip": skip, "limit": limit}
        if (body := self._run(_TREE, parameters)) is None:
            return None
        return {"items": [_tree_item(row) for row in body.pop("rows")], **body}

    def _ops(self, skip: int, limit: int, module: str, reverse: bool) -> Record | None:
        asked: Selection | None = find_selection(self._find_module, module)
        if asked is None:
            return None
        query, holder, name = _OPS, self._module, "module"
        if asked.calls:
            query = query.replace("$module IN op.scope", "$call IN op.stack")
            holder, name = self._calls[asked.calls[0]], "call"
        if reverse:
            query = query.replace("op.graph, op.index", "op.graph DESC, op.index DESC")
        span = {"first": holder["first_op"], "last": holder["last_op"], name: holder["index"]}
        if (body := self._run(query, span | {"skip": skip, "limit": limit})) is None:
            return None
        return {"items": [_op_item(row) for row in body.pop("rows")], **body}

    def _find_module(self, name: str) -> NamedModule | None:
        parameters = {"graph": self._graph, "name": name, "layout": LAYOUT}
        rows = self._db.read(_BY_PATH, **parameters) or self._db.read(_BY_ALIAS, **parameters)
        if not rows or not rows[0]["graph"]:
            return None
        self._about, self._module = rows[0]["graph"][0], rows[0]["module"]
        self._calls = {call["index"]: call for call in rows[0]["calls"]}
        named = [call for call in self._calls.values() if call["path"] == name]
        return NamedModule(
            self._module["path"],
            self._module["depth"],
            self._module["is_layer"],
            has_calls=bool(self._calls),
            calls={call["number"]: call["index"] for call in named},
            call_depth=(named[0] if named else self._module)["depth"],
        )

    def _run(self, query: str, parameters: Record) -> Record | None:
        parameters = {"graph": self._graph, **parameters}
        rows = self._db.read(query, **parameters)
        # A graph that began to be deleted or rebuilt meanwhile may have given only a part.
        if not self._db.read(_IS_WHOLE, graph=self._graph, layout=LAYOUT):
            return None
        spots = json.loads(self._about["blind_spots"])
        return {"rows": rows, "blind_spots": spots, "cypher": query, "parameters": parameters}


def ask_any_layer(store: Store) -> None:
    """Ask what feeds some layer, since a new Neo4j takes seconds over its first answer."""
    for layer in store.db.read(_ANY_LAYER):
        for by in get_args(By) * _WARM_UP_ROUNDS:
            arguments = {"layer": layer["path"], "by": by, "grad": False}
            StoredGraph(store.db, layer["graph"]).ask("feeders", arguments, 0, 1)


def plan_questions(store: Store) -> None:
    """Have Neo4j plan the commonest queries, which takes it far longer than answering them."""
    nothing = {"graph": "", "name": "", "layer": "", "layout": LAYOUT, "calls": [""]}
    for query in (_BY_PATH, _BY_ALIAS, _IS_WHOLE, *_OF_MODULE.values(), *_OF_CALLS.values()):
        store.db.read(query, **{k: value for k, value in nothing.items() if f"${k}" in query})


def _related_items(rows: Iterable[Record], by: By) -> list[Record] | None:
    """Make one item of the rows of each module or call.

    Give None if two of those rows differ in `through`: the order of the joined list is unknown.
    """
    groups: dict[str, list[Record]] = {}
    for row in rows:
        groups.setdefault(row["calls"][0]["name"] if by == "call" else row["path"], []).append(row)
    items = []
    for name, group in groups.items():
        through = {tuple(row["through"]) for row in group if row.get("through")}
        if len(through) > 1:
            return None
        by_index = {call["index"]: call for row in group for call in row["calls"]}
        calls = [by_index[index] for index in sorted(by_index)]
        item = {"path": name, **group[0]["module"], "module": group[0]["path"]}
        if by == "call":
            item |= {"calls": 1, **{total: calls[0][total] for total in TOTALS}}
        item["call_names"] = [call["name"] for call in calls]
        item["call_ops"] = [[call["first_op"], call["last_op"]] for call in calls]
        item["through"] = list(next(iter(through), ()))
        items.append(item)
    return items


def _tree_item(row: Record) -> Record:
    item = {"path": row["path"], **row["module"], **row["details"]}
    item["shape"], item["symbolic_shape"] = read_shapes(item)
    return item | {"settings": json.loads(item["settings"])}


def _op_item(row: Record) -> Record:
    op: Record = row["op"]
    shapes = [read_shapes(tensor) for tensor in row["outputs"]]
    return op | {
        **row["figures"],
        "call_name": next(iter(row["call"]), None),
        "inputs": row["inputs"],
        "outputs": [tensor["name"] for tensor in row["outputs"]],
        "shapes": [shape for shape, _ in shapes],
        "symbolic_shapes": [symbolic for _, symbolic in shapes],
        "arguments": json.loads(op["arguments"]),
        "all_arguments": json.loads(op["all_arguments"] or "null"),
    }
