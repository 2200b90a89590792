"""Deleting versions and models. Counters and history stay, so no number is ever reused.

Both functions return the ids of the graphs that were let go, for the collector: other versions
may share them.
"""

from catalog.errors import Conflict
from catalog.protocol.registry import Identity
from catalog.registry import access, history
from catalog.registry.aliases import unset_alias
from catalog.registry.lookup import lock_model
from catalog.registry.models import get_model, refresh
from catalog.registry.versions import get_version, require_no_alias
from catalog.storage.database import Transaction

_CHOSEN = (
    "MATCH (:Model {name: $name})-[:HAS_VERSION]->(v) WHERE coalesce(v.number = $number, true)"
)
_UNFINISHED = f"""
{_CHOSEN} AND v.status IN ['queued', 'running']
RETURN v.number AS number, v.status AS status, v.job AS job LIMIT 1
"""
_DELETE = f"""
{_CHOSEN}
WITH v, v.graph AS graph, [(v)-[:BUILDS|GAVE|HAS_PROFILE]-(dependent) | dependent] AS dependents
FOREACH (dependent IN dependents | DETACH DELETE dependent)
DETACH DELETE v
RETURN collect(DISTINCT graph) AS graphs
"""


def delete_version(
    tx: Transaction, name: str, version: str, actor: Identity, check: access.Check
) -> list[str]:
    access.require_manager(actor, lock_model(tx, name), "delete the versions of")
    doomed = get_version(tx, name, version)
    check(doomed)
    require_no_alias(doomed, "deleted")
    graphs = _delete_versions(tx, name, doomed.number)
    lost = doomed.model_dump(include={"graph", "git_commit", "weights_uri"}, exclude_none=True)
    changes = {field: (value, None) for field, value in lost.items()}
    history.record(
        tx, "version-deleted", actor.name, model=name, version=doomed.number, changes=changes
    )
    refresh(tx, name)
    return graphs


def delete_model(tx: Transaction, name: str, actor: Identity, check: access.Check) -> list[str]:
    access.require_manager(actor, lock_model(tx, name), "delete")
    model = get_model(tx, name, actor)
    check(model)
    for alias in model.aliases:
        unset_alias(tx, name, alias, actor)
    graphs = _delete_versions(tx, name, None)
    tx.run("MATCH (m:Model {name: $name}) DETACH DELETE m", name=name)
    changes = {"versions": (model.versions, None)}
    history.record(tx, "model-deleted", actor.name, model=name, changes=changes)
    return graphs


def _delete_versions(tx: Transaction, name: str, number: int | None) -> list[str]:
    for row in tx.run(_UNFINISHED, name=name, number=number):
        raise Conflict(
            f"{name}:{row['number']} is still {row['status']}. Cancel its job {row['job']}, or "
            "wait for it, and then delete."
        )
    return list(tx.run(_DELETE, name=name, number=number)[0]["graphs"])
