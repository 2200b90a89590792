"""The one way in which a graph gets into Neo4j.

An ordinary graph is one statement. A larger one is written as drafts, which have no public label,
and is then revealed. Either way its Graph node comes last.

Rows travel inside the map `$batch`, because Neo4j plans again for each size of a list parameter.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any, TypeVar

from neo4j.exceptions import ConstraintError

from catalog.errors import TooLarge
from catalog.graph.analysis.flow import Flow
from catalog.graph.analysis.index import GraphIndex
from catalog.graph.graph import Graph
from catalog.projection.documents import keep_document
from catalog.projection.remove import Unfinished, erase_unfinished
from catalog.projection.rows import Rows
from catalog.projection.schema import DRAFT, LINKS, NODES, OPEN_LABEL, Link
from catalog.settings.queries import GraphSettings
from catalog.storage.database import Transaction
from catalog.storage.leases import lease
from catalog.storage.store import Store

_CREATE_GRAPH = """\
CREATE (g:Graph {id: $graph, graph: $graph, created_at: datetime()})-[:ROOT]->(root)
SET g += $batch.properties"""


def _create_node(label: str, visible_as: str) -> str:
    values = "".join(f", {name}: row[{at}]" for at, name in enumerate(NODES[label]))
    rest = " SET n += last(row)" if label == OPEN_LABEL else ""
    return f"CREATE (n:{visible_as} {{graph: $graph{values}}}){rest}"


def _create_link(link: Link) -> str:
    values = ", ".join(f"{name}: row[{at}]" for at, name in enumerate(LINKS[link], start=2))
    return f"CREATE (a)-[:{link[1]} {{{values}}}]->(b)"


# Each label's nodes are collected, so a relationship finds its ends by position, with no lookup.
WHOLE = "\n".join(
    [
        *(
            f"CALL () {{ UNWIND $batch.{label} AS row {_create_node(label, label)} "
            f"RETURN collect(n) AS {label} }}"
            for label in NODES
        ),
        *(
            f"CALL (*) {{ UNWIND $batch.links[{number}] AS row "
            f"WITH row, {link[0]}[row[0]] AS a, {link[2]}[row[1]] AS b {_create_link(link)} }}"
            for number, link in enumerate(LINKS)
        ),
        "WITH Module[0] AS root",
        _CREATE_GRAPH,
    ]
)

# A graph in several transactions goes by Neo4j's ids: numbers are quicker than element ids.
DRAFT_NODES = {
    label: f"UNWIND $batch.rows AS row {_create_node(label, DRAFT)} RETURN collect(id(n)) AS ids"
    for label in NODES
}
DRAFT_LINKS = {
    link: "UNWIND $batch.rows AS row MATCH (a) WHERE id(a) = row[0] "
    f"WITH row, a MATCH (b) WHERE id(b) = row[1] {_create_link(link)}"
    for link in LINKS
}
REVEAL = {
    label: f"UNWIND $batch.ids AS id MATCH (n) WHERE id(n) = id REMOVE n:{DRAFT} SET n:{label}"
    for label in NODES
}
HIDE = {
    label: f"UNWIND $batch.ids AS id MATCH (n) WHERE id(n) = id REMOVE n:{label} SET n:{DRAFT}"
    for label in NODES
}
FINISH = f"MATCH (root) WHERE id(root) = $batch.root\n{_CREATE_GRAPH}"


T = TypeVar("T")

# In a transaction's memory, a node with its properties weighs as much as this many relationships.
_NODE_WEIGHT = 4


class Drafts:
    """The caller holds the graph's lease, and clears `mark` when no drafts are left."""

    def __init__(self, store: Store, graph: str, rows: Rows) -> None:
        self._store = store
        self._graph = graph
        self._rows = rows
        self._settings = GraphSettings.load()
        self.mark = Unfinished(store.db, graph)
        # Neo4j's id of each node, by label and position.
        self._ids: dict[str, list[int]] = {label: [] for label in NODES}

    @property
    def root(self) -> int:
        return self._ids["Module"][0]

    def create(self) -> None:
        size = self._settings.graph_batch_elements
        self._store.db.transaction(self.mark.claim)
        for label, rows in self._rows.nodes.items():
            for batch in _batches(rows, size // _NODE_WEIGHT):
                self._ids[label] += self._grow(partial(self._create_nodes, label, batch))
        for link, rows in self._rows.links.items():
            for batch in _batches(rows, size):
                self._grow(partial(self._create_links, link, batch))

    def reveal(
        self, finish: Callable[[Transaction], None], replaced: Mapping[str, list[int]] | None = None
    ) -> None:
        """Give the drafts their labels, and make drafts of the `replaced` nodes of each label.

        All of that and `finish` are one transaction if it fits. If not, modules are among the last.
        """
        changes: list[tuple[str, int]] = []
        for label in NODES:
            changes += [(HIDE[label], node) for node in (replaced or {}).get(label, [])]
            changes += [(REVEAL[label], node) for node in self._ids[label]]
        size = self._settings.graph_reveal_nodes

        def last(tx: Transaction) -> None:
            _relabel(changes[-size:], tx)
            finish(tx)

        for early in _batches(changes[:-size], size):
            self.mark.step(partial(_relabel, early))
        self.mark.step(last)

    def _grow(self, work: Callable[[Transaction], T]) -> T:
        self._store.require_room()
        return self.mark.step(work)

    def _create_nodes(self, label: str, rows: Sequence[Any], tx: Transaction) -> list[int]:
        created = tx.run(DRAFT_NODES[label], graph=self._graph, batch={"rows": rows})
        return list(created[0]["ids"])

    def _create_links(self, link: Link, rows: Sequence[Any], tx: Transaction) -> None:
        starts, ends = self._ids[link[0]], self._ids[link[2]]
        resolved = [(starts[row[0]], ends[row[1]], *row[2:]) for row in rows]
        tx.run(DRAFT_LINKS[link], batch={"rows": resolved})


def _relabel(changes: Sequence[tuple[str, int]], tx: Transaction) -> None:
    for statement, nodes in groupby(changes, itemgetter(0)):
        tx.run(statement, batch={"ids": [node for _, node in nodes]})


def _batches(rows: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (rows[start : start + size] for start in range(0, len(rows), size))


def check_storable(structure: GraphIndex, settings: GraphSettings) -> None:
    """Raise TooLarge, naming the setting, unless the graph is within every limit."""
    document = structure.document
    if max(map(structure.depth, structure.modules)) > settings.graph_module_depth:
        raise _over("levels of modules", "graph_module_depth", settings)
    names = {name for module in document.modules for name in module.settings}
    if len(names) > settings.graph_setting_names:
        raise _over("different setting names", "graph_setting_names", settings)
    flows = [Flow.forward(structure)]
    if document.backward is not None:
        flows.append(Flow.backward(structure))
    if any(flow.has_more_links(flow.units(), settings.graph_layer_links) for flow in flows):
        raise _over("links between layers", "graph_layer_links", settings)


def _over(what: str, setting: str, settings: GraphSettings) -> TooLarge:
    return TooLarge(
        f"This graph has more than {getattr(settings, setting):,} {what}. Trace a part of the "
        f"model, or raise CATALOG_{setting.upper()}."
    )


_STATE = """
RETURN EXISTS { (:Graph {id: $graph}) } AS known, EXISTS { (:Unfinished {graph: $graph}) } AS begun
"""


def write_graph(store: Store, graph: Graph) -> str:
    """Store a graph's document and nodes, unless they are there already, and return its id."""
    with lease(store, graph.id):
        state = store.db.read(_STATE, graph=graph.id)[0]
        if state["known"]:
            keep_document(store, graph)
            return graph.id
        store.require_room()
        settings = GraphSettings.load()
        check_storable(graph.structure, settings)
        rows = Rows(graph)
        store.files.put(graph.to_json().encode())
        if state["begun"]:
            erase_unfinished(store, graph.id)
        nodes = sum(map(len, rows.nodes.values()))
        if nodes + (len(rows) - nodes) / _NODE_WEIGHT > settings.graph_batch_elements:
            _write_in_batches(store, graph.id, rows)
        else:
            # Another writer can get there first only if this one froze and lost its lease.
            with suppress(ConstraintError):
                store.db.write(WHOLE, graph=graph.id, batch=rows.whole())
    return graph.id


def plan_write(store: Store) -> None:
    """Have Neo4j plan the write, which takes it longer than writing an ordinary graph."""
    store.db.write(f"EXPLAIN {WHOLE}", graph="", batch={})


def _write_in_batches(store: Store, graph: str, rows: Rows) -> None:
    drafts = Drafts(store, graph, rows)

    def finish(tx: Transaction) -> None:
        batch = {"root": drafts.root, "properties": rows.graph}
        tx.run(FINISH, graph=graph, batch=batch)
        drafts.mark.clear(tx)

    drafts.create()
    drafts.reveal(finish)
