"""Listing, reading and changing models."""

from dataclasses import dataclass
from typing import Any, Literal

from catalog.errors import InvalidInput
from catalog.projection.search.search import ON_MODEL, has_tags
from catalog.protocol.registry import MAX_TAGS, Identity, Model, ModelChanges, VersionChanges
from catalog.registry import access, history
from catalog.registry.lookup import lock_model, no_model
from catalog.storage.database import Reads, Record, Transaction

Sort = Literal["name", "updated", "created", "params", "flops", "layers"]

_COLUMNS = """
RETURN m {
    .*, created_at: toString(m.created_at), updated_at: toString(m.updated_at),
    versions: COUNT { (m)-[:HAS_VERSION]->() },
    aliases: [(m)-[a:ALIAS]->(v) | [a.name, v.number]],
    uncounted_ops: COLLECT {
        MATCH (m)-[:CURRENT]->(v), (root:Module {graph: v.graph, path: ''})
        RETURN root.uncounted_ops
    }[0]
} AS model
"""
# A model carries copies of what lists sort by, so that a list reads no versions.
_REFRESH = """
MATCH (m:Model {name: $name})
WITH m,
    COLLECT {
        MATCH (m)-[:HAS_VERSION]->(v {status: 'ready'}) RETURN v ORDER BY v.number DESC LIMIT 1
    }[0] AS latest,
    COLLECT {
        MATCH (m)-[:HAS_VERSION]->(v {status: 'ready', archived: false})
        RETURN v ORDER BY v.number DESC LIMIT 1
    }[0] AS current,
    COLLECT {
        MATCH (m)-[:HAS_VERSION]->(v {archived: false})
        RETURN v.status ORDER BY v.number DESC LIMIT 1
    }[0] AS status
SET m.latest = latest.number, m.current = current.number, m.params = current.params,
    m.flops = current.flops, m.layers = current.layers, m.status = status,
    m.updated_at = datetime()
FOREACH (v IN CASE WHEN latest IS NULL THEN [] ELSE [latest] END | MERGE (m)-[:LATEST]->(v))
FOREACH (v IN CASE WHEN current IS NULL THEN [] ELSE [current] END | MERGE (m)-[:CURRENT]->(v))
WITH m
MATCH (m)-[stale:LATEST|CURRENT]->(v)
WHERE v.number <> coalesce(CASE type(stale) WHEN 'LATEST' THEN m.latest ELSE m.current END, 0)
DELETE stale
"""
# A tag that is taken off a model stays on its versions, where it no longer finds the model.
_NOTE_TAGS = """
MATCH (m:Model {name: $name})
SET m.removed_tags = [tag IN coalesce(m.removed_tags, []) WHERE NOT tag IN $added + $removed]
    + $removed
"""
_CONDITIONS = ON_MODEL | {
    "tags": has_tags("m.tags"),
    "archived": "m.archived = $archived",
    "min_params": "m.params >= $min_params",
    "max_params": "m.params <= $max_params",
}
# Each is also the cursor, so it is never null: a model with no ready version counts as smallest.
_SORT_KEYS: dict[Sort, str] = {
    "name": "m.name",
    "updated": "m.updated_at.epochMillis",
    "created": "m.created_at.epochMillis",
    "params": "coalesce(m.params, -1)",
    "flops": "coalesce(m.flops, -1)",
    "layers": "coalesce(m.layers, -1)",
}


@dataclass(frozen=True)
class ModelFilter:
    q: str | None = None
    tags: list[str] | None = None
    owner: str | None = None
    team: str | None = None
    archived: bool | None = False
    min_params: int | None = None
    max_params: int | None = None


Position = tuple[int | str, str]


def list_models(
    db: Reads,
    caller: Identity,
    wanted: ModelFilter,
    sort: Sort,
    descending: bool,
    after: Position | None,
    limit: int,
) -> list[tuple[Model, Position]]:
    """Return models in order, each with the position from which a later call can go on."""
    given: dict[str, Any] = {k: v for k, v in vars(wanted).items() if v is not None}
    key = _SORT_KEYS[sort]
    beyond, direction = ("<", "DESC") if descending else (">", "ASC")
    conditions = ["m.name IS NOT NULL", *(_CONDITIONS[name] for name in given)]
    if after is not None:
        given["key"], given["name"] = after
        tie = "" if sort == "name" else f" OR ({key} = $key AND m.name > $name)"
        conditions.append(f"({key} {beyond} $key{tie})")
    order = f"{key} {direction}" + ("" if sort == "name" else ", m.name")
    rows = db.read(
        f"MATCH (m:Model) WHERE {' AND '.join(conditions)} WITH m ORDER BY {order} LIMIT $limit "
        f"{_COLUMNS}, {key} AS key",
        limit=limit,
        **given,
    )
    return [(_model(row["model"], caller), (row["key"], row["model"]["name"])) for row in rows]


def get_model(db: Reads, name: str, caller: Identity) -> Model:
    for row in db.read(f"MATCH (m:Model {{name: $name}}) {_COLUMNS}", name=name):
        return _model(row["model"], caller)
    raise no_model(db, name)


def change_model(
    tx: Transaction, name: str, actor: Identity, changes: ModelChanges, check: access.Check
) -> Model:
    model = lock_model(tx, name)
    access.require_manager(actor, model, "change")
    check(get_model(tx, name, actor))
    apply_changes(tx, model, actor, changes)
    return get_model(tx, name, actor)


def apply_changes(tx: Transaction, model: Record, actor: Identity, changes: ModelChanges) -> None:
    if changed := differences(model, changes):
        tx.run(
            "MATCH (m:Model {name: $name}) SET m += $values, m.updated_at = datetime()",
            name=model["name"],
            values={field: after for field, (_, after) in changed.items()},
        )
        before, after = changed.get("tags", ([], []))
        note_tags(tx, model["name"], added=after, removed=sorted(set(before) - set(after)))
        history.record(tx, "model-changed", actor.name, model=model["name"], changes=changed)


def note_tags(tx: Transaction, name: str, *, added: list[str], removed: list[str]) -> None:
    if added or removed:
        tx.run(_NOTE_TAGS, name=name, added=added, removed=removed)


def differences(properties: Record, changes: VersionChanges) -> dict[str, tuple[Any, Any]]:
    """Return (before, after) for each field that was given and is new."""
    given = changes.model_dump(exclude_unset=True, exclude={"add_tags", "remove_tags"})
    tags = set((properties | given)["tags"])
    tags = tags.union(changes.add_tags).difference(changes.remove_tags)
    if len(tags) > MAX_TAGS:
        raise InvalidInput(f"That would make more than {MAX_TAGS} tags. Remove some first.")
    given["tags"] = sorted(tags)
    return {k: (properties.get(k), v) for k, v in given.items() if properties.get(k) != v}


def refresh(tx: Transaction, name: str) -> None:
    """Bring `latest`, `current` and all that a model copies from its versions up to date."""
    tx.run(_REFRESH, name=name)


def _model(properties: Record, caller: Identity) -> Model:
    derived = {
        "aliases": dict(sorted(properties["aliases"])),
        "can_manage": access.manages(caller, properties),
    }
    return Model.model_validate(properties | derived)
