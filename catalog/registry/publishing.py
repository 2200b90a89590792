"""A version from a graph that was traced elsewhere."""

from typing import Any

from msgspec.structs import replace

from catalog.errors import Damaged
from catalog.graph.document import VERSION
from catalog.graph.format import codec
from catalog.graph.format.equivalence import same_graph
from catalog.graph.graph import Graph
from catalog.names import check_model_name
from catalog.projection.documents import read_graph
from catalog.projection.write import write_graph
from catalog.protocol.registry import Answer, Environment, Identity, Line, Metadata
from catalog.registry import lifecycle
from catalog.registry.lifecycle import Idempotency
from catalog.registry.lookup import find_model, find_version, lock_name
from catalog.storage.database import Reads, Transaction
from catalog.storage.leases import lease
from catalog.storage.store import Store

_LATEST = """
MATCH (:Model {name: $name})-[:LATEST]->(v) WHERE coalesce(v.weights_uri, '') = $weights_uri
RETURN v.number AS number, v.graph AS graph
"""


class Publication(Metadata):
    """What comes with a published graph."""

    if_changed: bool = False
    """Add nothing if the latest version has the same structure and weights URI, and give it."""
    source: Line | None = None
    """What was traced, for the record."""
    facts: Environment | None = None

    def identity(self) -> dict[str, Any]:
        """Return what tells one request from another. Its digest is stored with the key's.

        Stored digests must match after an upgrade, and older ones lack the revision and the parent.
        """
        fields = self.model_dump(exclude={"facts": {"revision"}})
        if self.parent is None:
            del fields["parent"]
        return fields


class Published(Answer):
    model: str
    version: int
    created: bool
    """False if `if_changed` found no change, or an Idempotency-Key had been used."""
    graph: str
    fingerprint: str


def publish_document(
    store: Store, name: str, actor: Identity, document: bytes, *rest: Any
) -> Published:
    """Check a graph's JSON, and `publish` it. The API has this done outside its own process."""
    return publish(store, name, actor, Graph.from_json(document), *rest)


def publish(
    store: Store,
    name: str,
    actor: Identity,
    graph: Graph,
    publication: Publication,
    idempotency_key: str | None = None,
) -> Published:
    """Add a version that is ready from its first moment, or leave the registry as it was."""
    request = [graph.id, publication.identity()]
    idempotency = Idempotency.of(idempotency_key, actor, check_model_name(name), request)

    def existing(tx: Transaction) -> Published | None:
        model = lock_name(tx, name)
        if earlier := lifecycle.replay(tx, idempotency):
            return _published(tx, name, earlier.number, created=False)
        lifecycle.check_may_add(actor, model, publication)
        if publication.if_changed:
            for row in tx.run(_LATEST, name=name, weights_uri=publication.weights_uri or ""):
                if _is_unchanged(store, row["graph"], graph):
                    lifecycle.keep_receipt(tx, idempotency, name, row["number"])
                    return _published(tx, name, row["number"], created=False)
        return None

    def add(tx: Transaction) -> Published:
        if found := existing(tx):  # Another request may have come in during the write.
            return found
        accepted = lifecycle.accept_version(
            tx, name, actor, publication, source=publication.source, idempotency=idempotency
        )
        lifecycle.mark_ready(tx, name, accepted.number, graph, publication.facts or Environment())
        return _published(tx, name, accepted.number, created=True)

    # Find out before the graph is written whether it is wanted at all.
    if idempotency is None and not publication.if_changed:
        lifecycle.check_may_add(actor, find_model(store.db, name), publication)
    elif found := store.db.transaction(existing):
        _repair(store, found.graph, graph)
        return found
    with lease(store, graph.id):
        write_graph(store, graph)
        return store.db.transaction(add)


def _is_unchanged(store: Store, stored: str, graph: Graph) -> bool:
    """A version whose document is lost counts as changed, unless this graph can repair it."""
    if stored == graph.id:
        return True
    try:
        return same_graph(read_graph(store, stored).document, graph.document)
    except Damaged:
        return _as_stored(graph, stored) is not None


def _repair(store: Store, stored: str, graph: Graph) -> None:
    if not store.files.is_intact(stored) and (document := _as_stored(graph, stored)):
        with lease(store, stored):
            store.files.put(document)


def _as_stored(graph: Graph, stored: str) -> bytes | None:
    """Return the graph's document in the format version that gives it that id, if one does."""
    older = (codec.encode(replace(graph.document, version=n)) for n in range(1, VERSION))
    documents = (graph.to_json().encode(), *older)
    return next((data for data in documents if codec.graph_id(data) == stored), None)


def _published(db: Reads, name: str, number: int, *, created: bool) -> Published:
    row = find_version(db, name, number, "v.graph AS graph, v.fingerprint AS fingerprint")
    return Published(model=name, version=number, created=created, **row)
