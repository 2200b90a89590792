"""Movable names for versions, now and at any time in the past."""

from datetime import UTC, datetime

from pydantic import TypeAdapter

from catalog.errors import Conflict, NotFound
from catalog.names import check_alias
from catalog.protocol.registry import Alias, Identity, Time
from catalog.registry import access, history
from catalog.registry.lookup import find_version, lock_model, model_properties, not_ready
from catalog.registry.versions import get_version
from catalog.storage.database import Reads, Transaction

_UNSET = """
MATCH (m:Model {name: $name})-[a:ALIAS {name: $alias}]->(v)
DELETE a
SET m.updated_at = datetime()
RETURN v.number AS number
"""
_SET = """
MATCH (m:Model {name: $name}), (v:Version {model: $name, number: $number})
CREATE (m)-[:ALIAS {name: $alias}]->(v)
SET m.updated_at = datetime()
"""
_MOVES = """
RETURN COLLECT {
    MATCH (e:Event {model: $name, alias: $alias}) WHERE $at IS NULL OR e.at <= $at
    WITH e ORDER BY e.id DESC LIMIT 1
    RETURN e {.action, .version, .graph, .actor, at: toString(e.at)}
}[0] AS last, COLLECT {
    MATCH (e:Event {model: $name, alias: $alias}) WHERE e.at > $at
    RETURN toString(e.at) ORDER BY e.id LIMIT 1
}[0] AS next
"""
_LIST = """
MATCH (m:Model)-[a:ALIAS]->(v)
WHERE ($name IS NULL OR m.name = $name) AND [m.name, a.name] > $after
WITH m, a, v ORDER BY m.name, a.name LIMIT $limit
WITH m, a, v, COLLECT {
    MATCH (e:Event {model: m.name, alias: a.name}) RETURN e ORDER BY e.id DESC LIMIT 1
}[0] AS move
RETURN m.name AS model, a.name AS alias, v.number AS version, v.graph AS graph,
    move.actor AS set_by, toString(move.at) AS since
ORDER BY model, alias
"""


def list_aliases(
    db: Reads, name: str | None, after: tuple[str, str] | None, limit: int
) -> list[Alias]:
    """Return the aliases of one model or of all, by model and alias."""
    if name is not None:
        model_properties(db, name)  # Tells an unknown model from one with no aliases.
    rows = db.read(_LIST, name=name, after=list(after or ("", "")), limit=limit)
    return [Alias.model_validate(row) for row in rows]


def set_alias(
    tx: Transaction, name: str, alias: str, version: str | int, actor: Identity, check: access.Check
) -> Alias:
    """Point `alias` at a ready version, given by number, as `latest` or by another alias."""
    check(_lock(tx, name, alias, actor, "move"))
    target = get_version(tx, name, version)
    if target.status != "ready":
        raise not_ready(name, target.model_dump())
    if target.archived:
        raise Conflict(f"{name}:{target.number} is archived. Unarchive it to give it an alias.")
    if alias not in target.aliases:
        previous = next((row["number"] for row in tx.run(_UNSET, name=name, alias=alias)), None)
        tx.run(_SET, name=name, alias=alias, number=target.number)
        history.record(
            tx,
            "alias-set",
            actor.name,
            model=name,
            alias=alias,
            version=target.number,
            graph=target.graph,
            changes={"version": (previous, target.number)},
        )
    return get_alias(tx, name, alias)


def remove_alias(
    tx: Transaction, name: str, alias: str, actor: Identity, check: access.Check
) -> None:
    check(_lock(tx, name, alias, actor, "remove"))
    unset_alias(tx, name, alias, actor)


def unset_alias(tx: Transaction, name: str, alias: str, actor: Identity) -> None:
    """The caller has locked the model, and may manage it."""
    number = find_version(tx, name, alias, "v.number AS number")["number"]
    tx.run(_UNSET, name=name, alias=alias)
    changes = {"version": (number, None)}
    history.record(
        tx, "alias-removed", actor.name, model=name, alias=alias, version=number, changes=changes
    )


def get_alias(db: Reads, name: str, alias: str, at: datetime | None = None) -> Alias:
    """Say where an alias points, or pointed `at` a time, even if that has since been deleted."""
    moves = db.read(_MOVES, name=name, alias=check_alias(alias), at=at)[0]
    last, following = moves["last"], moves["next"]
    if last is not None and last["action"] == "alias-set":
        return Alias(
            model=name,
            alias=alias,
            version=last["version"],
            graph=last["graph"],
            set_by=last["actor"],
            since=last["at"],
            until=following,
        )
    if last is None and following is None:
        model_properties(db, name)
        find_version(db, name, alias, "v.number")  # Raises, with the aliases that it has.
    when = f"was not set at {_moment(at)}" if at else "is not set"
    why = f"removed at {_moment(last['at'])}" if last else f"first set at {_moment(following)}"
    raise NotFound(f"The alias {name}@{alias} {when}. It was {why}.")


def _lock(tx: Transaction, name: str, alias: str, actor: Identity, doing: str) -> Alias | None:
    """Lock the model for one who manages it, and return the alias if it is set."""
    check_alias(alias)
    access.require_manager(actor, lock_model(tx, name), f"{doing} the aliases of")
    try:
        return get_alias(tx, name, alias)
    except NotFound:
        return None


def _moment(time: datetime | str) -> str:
    return f"{TypeAdapter(Time).validate_python(time).astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"
