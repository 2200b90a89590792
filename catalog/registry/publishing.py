"""A version from a graph that was traced elsewhere."""

from catalog.graph.graph import Graph
from catalog.names import check_model_name
from catalog.projection.write import write_graph
from catalog.protocol.registry import Answer, Environment, Identity, Line, Metadata
from catalog.registry import lifecycle
from catalog.registry.lifecycle import Idempotency
from catalog.registry.lookup import find_model, find_version, lock_name
from catalog.storage.database import Reads, Transaction
from catalog.storage.leases import lease
from catalog.storage.store import Store

_UNCHANGED = """
MATCH (:Model {name: $name})-[:LATEST]->(v {fingerprint: $fingerprint})
WHERE coalesce(v.weights_uri, '') = $weights_uri
RETURN v.number AS number
"""


class Publication(Metadata):
    """What comes with a published graph."""

    if_changed: bool = False
    """Add nothing if the latest version has this fingerprint and weights URI, and give that one."""
    source: Line | None = None
    """What was traced, for the record."""
    facts: Environment | None = None


class Published(Answer):
    model: str
    version: int
    created: bool
    """False if `if_changed` found no change, or an Idempotency-Key had been used."""
    graph: str
    fingerprint: str


def publish(
    store: Store,
    name: str,
    actor: Identity,
    graph: Graph,
    publication: Publication,
    idempotency_key: str | None = None,
) -> Published:
    """Add a version that is ready from its first moment, or leave the registry as it was."""
    request = [graph.id, publication.model_dump()]
    idempotency = Idempotency.of(idempotency_key, actor, check_model_name(name), request)

    def existing(tx: Transaction) -> Published | None:
        model = lock_name(tx, name)
        if earlier := lifecycle.replay(tx, idempotency):
            return _published(tx, name, earlier.number, created=False)
        lifecycle.check_may_add(actor, model, publication)
        if publication.if_changed:
            same = {"fingerprint": graph.fingerprint, "weights_uri": publication.weights_uri or ""}
            for row in tx.run(_UNCHANGED, name=name, **same):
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
        return found
    with lease(store, graph.id):
        write_graph(store, graph)
        return store.db.transaction(add)


def _published(db: Reads, name: str, number: int, *, created: bool) -> Published:
    row = find_version(db, name, number, "v.graph AS graph, v.fingerprint AS fingerprint")
    return Published(model=name, version=number, created=created, **row)
