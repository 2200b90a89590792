"""A version from acceptance to its end. Each step runs inside its caller's transaction."""

import hashlib
import json
from typing import Any, NamedTuple

from catalog.errors import Conflict, Forbidden, InvalidInput, Unavailable
from catalog.graph.document import Tensor
from catalog.graph.graph import Graph
from catalog.names import check_model_name
from catalog.protocol.registry import (
    MAX_TAGS,
    Environment,
    Identity,
    Metadata,
    ModelChanges,
    Status,
)
from catalog.registry import access, history, lineage
from catalog.registry.lookup import find_version, lock_model, lock_name
from catalog.registry.models import apply_changes, refresh
from catalog.storage.database import Reads, Record, Transaction

_CREATE_MODEL = """
CREATE (m:Model {created_at: datetime(), updated_at: datetime(), archived: false})
SET m += $properties
"""
_CREATE_VERSION = """
MATCH (counter:Counter {name: $name}), (m:Model {name: $name})
SET counter.last = counter.last + 1
CREATE (m)-[:HAS_VERSION]->(v:Version {
    model: $name, number: counter.last, status: 'queued', archived: false, created_at: datetime()
})
SET v += $properties
RETURN v.number AS number
"""
_FIND_RECEIPT = """
MATCH (receipt:Receipt {key: $key})-[:GAVE]->(v)
RETURN receipt.request AS request, v.number AS number, v.job AS job
"""
_KEEP_RECEIPT = """
MATCH (v:Version {model: $name, number: $number})
CREATE (:Receipt {key: $key, request: $request})-[:GAVE]->(v)
"""
_ATTACH = """
MATCH (v:Version {model: $name, number: $number}), (g:Graph {id: $properties.graph})
CREATE (v)-[:HAS_GRAPH]->(g)
SET v += $properties, v.status = 'ready', v.error = null
RETURN v.number
"""
_SET_STATUS = """
MATCH (v:Version {model: $name, number: $number}) SET v.status = $status, v.error = $error
"""


class Idempotency(NamedTuple):
    """Digests of an Idempotency-Key, with its sender and model, and of the request."""

    key: str
    request: str

    @classmethod
    def of(cls, key: str | None, actor: Identity, name: str, request: Any) -> "Idempotency | None":
        """`request` is any JSON value that tells one request from another."""
        return None if key is None else cls(_digest([actor.name, name, key]), _digest(request))


class Accepted(NamedTuple):
    number: int
    job: str | None
    # False when an earlier request with the same Idempotency-Key made it.
    created: bool


def accept_version(
    tx: Transaction,
    name: str,
    actor: Identity,
    metadata: Metadata,
    *,
    source: str | None = None,
    job: str | None = None,
    idempotency: Idempotency | None = None,
) -> Accepted:
    """Give a queued version the model's next number, creating the model if it is new."""
    model = lock_name(tx, check_model_name(name))
    if earlier := replay(tx, idempotency):
        return earlier
    check_may_add(actor, model, metadata)
    parent = metadata.parent and lineage.lock_parent(tx, metadata.parent)
    if model is None:
        _create_model(tx, name, actor, metadata)
    else:
        adopt_metadata(tx, model, actor, metadata)
    properties = {
        "description": metadata.description or "",
        "tags": metadata.tags,
        "git_commit": metadata.git_commit,
        "weights_uri": metadata.weights_uri,
        "source": source,
        "job": job,
        "created_by": actor.name,
    }
    number = tx.run(_CREATE_VERSION, name=name, properties=properties)[0]["number"]
    keep_receipt(tx, idempotency, name, number)
    if parent:
        lineage.set_parent(tx, name, number, parent)
    changes = {"parent": (None, parent)} if parent else None
    history.record(tx, "version-added", actor.name, model=name, version=number, changes=changes)
    refresh(tx, name)
    return Accepted(number, job, created=True)


def mark_ready(tx: Transaction, name: str, number: int, graph: Graph, facts: Environment) -> None:
    """Attach a graph that has been written. Hold its lease from the write to the commit."""
    version = _lock_unfinished(tx, name, number)
    root = graph.modules[0]
    properties = {
        "graph": graph.id,
        "fingerprint": graph.fingerprint,
        "params": root.params,
        "flops": root.flops,
        "layers": sum(module.is_layer for module in graph.modules),
        "ops": len(graph.ops),
        "blind_spots": len(graph.blind_spots),
        "mode": graph.document.mode,
        "inputs": [_spec(tensor) for tensor in graph.tensors if tensor.role == "input"],
        "device": facts.device,
        "libraries": json.dumps(facts.libraries),
        "revision": facts.revision,
    }
    if not tx.run(_ATTACH, name=name, number=number, properties=properties):
        raise Unavailable("The graph was removed before it could be attached. Try again.")
    # A published version is added and ready at once, which the history lists as one event.
    report = history.announce if version["job"] is None else history.record
    report(tx, "version-ready", version["created_by"], model=name, version=number)
    refresh(tx, name)


def set_status(
    tx: Transaction,
    name: str,
    number: int,
    status: Status,
    error: str | None = None,
    actor: str | None = None,
) -> None:
    """Follow a job to any status but ready. `actor` is who did it, if not the submitter."""
    version = _lock_unfinished(tx, name, number)
    tx.run(_SET_STATUS, name=name, number=number, status=status, error=error)
    who = actor or version["created_by"]
    if status == "failed":
        history.record(tx, "version-failed", who, model=name, version=number)
    elif status == "cancelled":
        history.record(tx, "version-cancelled", who, model=name, version=number)
    refresh(tx, name)


def check_may_add(actor: Identity, model: Record | None, metadata: Metadata) -> None:
    """Raise unless `actor` may add a version to `model`, which is None for a new one."""
    access.require_role(actor, "submitter")
    if model is None:
        if actor.role != "admin" and metadata.team not in (None, actor.team):
            raise Forbidden(
                f"The token {actor.name!r} is not in the team {metadata.team!r}, so it cannot "
                "create a model for it. Leave the team out, or use one of that team's tokens."
            )
        return
    access.require_contributor(actor, model)
    if model["archived"]:
        raise Conflict(f"The model {model['name']!r} is archived. Unarchive it to add versions.")


def replay(db: Reads, idempotency: Idempotency | None) -> Accepted | None:
    """Return what an earlier request with this key was given."""
    if idempotency is None:
        return None
    for row in db.read(_FIND_RECEIPT, key=idempotency.key):
        if row["request"] != idempotency.request:
            raise InvalidInput(
                f"This Idempotency-Key was used for a different request, which gave version "
                f"{row['number']}. Send a new key with each new request."
            )
        return Accepted(row["number"], row["job"], created=False)
    return None


def keep_receipt(tx: Transaction, idempotency: Idempotency | None, name: str, number: int) -> None:
    if idempotency is not None:
        tx.run(_KEEP_RECEIPT, name=name, number=number, **idempotency._asdict())


def adopt_metadata(tx: Transaction, model: Record, actor: Identity, metadata: Metadata) -> None:
    """Pass on to a model what was said with a new version of it."""
    wanted: Record = {
        field: value
        for field in ("owner", "team")
        if (value := getattr(metadata, field)) not in (None, model.get(field))
    }
    if wanted:
        access.require_manager(actor, model, "change the owner or team of")
    if access.manages(actor, model):
        # A tag for each training run must not, in the end, keep new versions out.
        new = [tag for tag in metadata.tags if tag not in model["tags"]]
        wanted["add_tags"] = new[: MAX_TAGS - len(model["tags"])]
        wanted["description"] = model["description"] or metadata.description or ""
        apply_changes(tx, model, actor, ModelChanges(**wanted))


def _create_model(tx: Transaction, name: str, actor: Identity, metadata: Metadata) -> None:
    owner, team = metadata.owner or actor.name, metadata.team or actor.team
    properties = {
        "name": name,
        "description": metadata.description or "",
        "tags": metadata.tags,
        "owner": owner,
        "team": team,
        "created_by": actor.name,
    }
    tx.run(_CREATE_MODEL, properties=properties)
    changes = {key: (None, properties[key]) for key in ("owner", "team") if properties[key]}
    history.record(tx, "model-created", actor.name, model=name, changes=changes)


def _lock_unfinished(tx: Transaction, name: str, number: int) -> Record:
    lock_model(tx, name)
    version = find_version(tx, name, number, "v {.status, .job, .created_by} AS v")["v"]
    if version["status"] == "ready":
        raise Conflict(f"{name}:{number} is ready, and a ready version never changes.")
    return dict(version)


def _spec(tensor: Tensor) -> str:
    shape = "x".join("?" if size is None else str(size) for size in tensor.shape) or "()"
    return f"{tensor.label}={shape}:{tensor.dtype}" if tensor.label else f"{shape}:{tensor.dtype}"


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
