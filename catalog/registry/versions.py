"""Listing, reading and annotating versions. What was traced never changes."""

import json

from catalog.errors import Conflict
from catalog.projection.search.search import UNCOUNTED_OPS
from catalog.protocol.registry import Identity, Status, Version, VersionChanges
from catalog.registry import access, history
from catalog.registry.lookup import find_version, lock_model, model_properties
from catalog.registry.models import differences, note_tags, refresh
from catalog.storage.database import Reads, Record, Transaction

_COLUMNS = f"""
v {{
    .*, created_at: toString(v.created_at), aliases: [()-[a:ALIAS]->(v) | a.name],
    uncounted_ops: {UNCOUNTED_OPS}
}} AS version
"""
_LIST = f"""
MATCH (v:Version) WHERE v.model = $name AND v.number < $before
    AND ($status IS NULL OR v.status = $status) AND ($archived OR NOT v.archived)
WITH v ORDER BY v.number DESC LIMIT $limit
RETURN {_COLUMNS}
"""
_CHANGE = """
MATCH (m:Model {name: $name}), (v:Version {model: $name, number: $number})
SET v += $values, m.updated_at = datetime()
"""


def list_versions(
    db: Reads, name: str, status: Status | None, archived: bool, before: int | None, limit: int
) -> list[Version]:
    """Return a model's versions, the newest first. `archived` includes those too."""
    before = 2**63 - 1 if before is None else before
    rows = db.read(_LIST, name=name, status=status, archived=archived, before=before, limit=limit)
    if not rows:
        model_properties(db, name)  # Tells an unknown model from one with no such versions.
    return [_version(row["version"]) for row in rows]


def get_version(db: Reads, name: str, version: str | int) -> Version:
    return _version(find_version(db, name, version, _COLUMNS)["version"])


def change_version(
    tx: Transaction,
    name: str,
    version: str,
    actor: Identity,
    changes: VersionChanges,
    check: access.Check,
) -> Version:
    access.require_manager(actor, lock_model(tx, name), "change the versions of")
    current = get_version(tx, name, version)
    check(current)
    changed = differences(current.model_dump(), changes)
    if not changed:
        return current
    if changes.archived:
        require_no_alias(current, "archived")
    values = {field: after for field, (_, after) in changed.items()}
    tx.run(_CHANGE, name=name, number=current.number, values=values)
    if "archived" in changed:
        refresh(tx, name)
    note_tags(tx, name, added=sorted(set(values.get("tags", ())) - set(current.tags)), removed=[])
    history.record(
        tx, "version-changed", actor.name, model=name, version=current.number, changes=changed
    )
    return current.model_copy(update=values)


def require_no_alias(version: Version, done: str) -> None:
    if version.aliases:
        raise Conflict(
            f"{version.model}:{version.number} cannot be {done} while an alias points to it. "
            f"First move or remove: {', '.join(version.aliases)}."
        )


def _version(properties: Record) -> Version:
    libraries = json.loads(properties.get("libraries", "{}"))
    return Version.model_validate(
        {**properties, "aliases": sorted(properties["aliases"]), "libraries": libraries}
    )
