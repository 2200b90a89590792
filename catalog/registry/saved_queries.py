"""Named queries. Anyone can read and run one; its team or an admin can change it."""

import json
import re

from catalog.errors import InvalidInput, unknown
from catalog.projection.cypher.guard import parameter_names
from catalog.protocol.registry import Identity
from catalog.protocol.search import QueryChanges, QueryToSave, SavedQuery
from catalog.registry.access import Check, manages, require_manager
from catalog.storage.database import Reads, Record, Transaction

_NAME = re.compile(r"\w[\w .,:?()'+-]{0,127}")
_COLUMNS = "RETURN q {.*, updated_at: toString(q.updated_at)} AS query"
_GET = f"MATCH (q:SavedQuery {{name: $name}}) {_COLUMNS}"
_LIST = f"""
MATCH (q:SavedQuery) WHERE q.name > $after
  AND ($pinned IS NULL OR q.pinned = $pinned) AND ($team IS NULL OR q.team = $team)
WITH q ORDER BY q.name LIMIT $limit {_COLUMNS}
"""
# Each SET takes the node's lock. It is rolled back if the change is then refused.
_STAMP = "SET q.updated_at = datetime(), q.updated_by = $actor"
_LOCK = f"MATCH (q:SavedQuery {{name: $name}}) {_STAMP}"
_LOCK_OR_CREATE = f"""
MERGE (q:SavedQuery {{name: $name}}) ON CREATE SET q.team = $team, q.created_by = $actor
{_STAMP} {_COLUMNS}
"""
_SET = f"MATCH (q:SavedQuery {{name: $name}}) SET q += $properties {_COLUMNS}"


def check_name(name: str) -> None:
    if not _NAME.fullmatch(name) or name != name.strip():
        raise InvalidInput(
            f"{name[:200]!r} cannot name a query. Use up to 128 letters, digits, spaces and "
            "_.,:?()'+-, starting with a letter or digit."
        )


def list_queries(
    db: Reads,
    caller: Identity,
    pinned: bool | None,
    team: str | None,
    after: str | None,
    limit: int,
) -> list[SavedQuery]:
    rows = db.read(_LIST, pinned=pinned, team=team, after=after or "", limit=limit)
    return [_saved(row, caller) for row in rows]


def get_query(db: Reads, name: str, caller: Identity) -> SavedQuery:
    for row in db.read(_GET, name=name):
        return _saved(row, caller)
    names = db.read("MATCH (q:SavedQuery) RETURN collect(q.name) AS names")[0]["names"]
    raise unknown("saved query", name, names)


def save_query(
    tx: Transaction, name: str, actor: Identity, query: QueryToSave, check: Check
) -> SavedQuery:
    """Create a query for the actor's team, or replace one."""
    row = tx.run(_LOCK_OR_CREATE, name=name, actor=actor.name, team=actor.team)[0]
    check(_saved(row, actor) if "query" in row["query"] else None)
    require_manager(actor, row["query"], "change the query")
    properties = query.model_dump() | {"parameters": json.dumps(query.parameters)}
    return _runnable_if_pinned(_saved(tx.run(_SET, name=name, properties=properties)[0], actor))


def change_query(
    tx: Transaction, name: str, actor: Identity, changes: QueryChanges, check: Check
) -> SavedQuery:
    require_manager(actor, _lock(tx, name, actor, check), "change the query")
    row = tx.run(_SET, name=name, properties=changes.model_dump(exclude_unset=True))[0]
    changed = _saved(row, actor)
    return _runnable_if_pinned(changed) if changes.pinned else changed


def used_model(query: str, model: str | None) -> str | None:
    """A model that a query does not use would only break it, on the day that it is deleted."""
    return model if "graph" in parameter_names(query) else None


def _runnable_if_pinned(query: SavedQuery) -> SavedQuery:
    """The overview runs a pinned query as it is saved."""
    given = {*query.parameters, *(["graph"] if query.model else [])}
    if query.pinned and (missing := sorted(parameter_names(query.query) - given)):
        names = ", ".join("a model" if name == "graph" else f"${name}" for name in missing)
        raise InvalidInput(f"A pinned query runs as it is saved, so save it with {names} first.")
    return query


def delete_query(tx: Transaction, name: str, actor: Identity, check: Check) -> None:
    require_manager(actor, _lock(tx, name, actor, check), "delete the query")
    tx.run("MATCH (q:SavedQuery {name: $name}) DELETE q", name=name)


def _lock(tx: Transaction, name: str, actor: Identity, check: Check) -> Record:
    tx.run(_LOCK, name=name, actor=actor.name)
    current = get_query(tx, name, actor)
    check(current)
    return current.model_dump()


def _saved(row: Record, caller: Identity) -> SavedQuery:
    query = row["query"]
    model = used_model(query["query"], query.get("model"))
    decoded = {"parameters": json.loads(query["parameters"]), "model": model}
    return SavedQuery(**query | decoded, can_manage=manages(caller, query))
