"""Which version came from which.

A child names its parent in `parent`, as `name:3`, and `DERIVED_FROM` joins the two while both
exist. Numbers are never reused, so the name stays true after the parent is deleted.
"""

from catalog.errors import Conflict, InvalidInput, NotFound
from catalog.names import parse_reference
from catalog.protocol.registry import Relative
from catalog.registry.lookup import find_version, lock_model
from catalog.storage.database import Reads, Transaction

_LINK = """
WITH child, split(child.parent, ':') AS parts
MATCH (parent:Version {model: parts[0], number: toInteger(parts[1])})
MERGE (child)-[:DERIVED_FROM]->(parent)
"""
LINK_ALL = f"MATCH (child:Version) WHERE child.parent IS NOT NULL {_LINK}"
_SET_PARENT = f"""
MATCH (child:Version {{model: $name, number: $number}}) SET child.parent = $parent {_LINK}
"""
_RELATIVE = "v {.model, .status, .archived, .parent, version: v.number} AS relative"
_ANCESTORS = f"""
MATCH path = (:Version {{model: $name, number: $number}})-[:DERIVED_FROM*0..]->(v)
RETURN {_RELATIVE} ORDER BY length(path)
"""
_CHILDREN = f"""
MATCH (:Version {{model: $name, number: $number}})<-[:DERIVED_FROM]-(v)
RETURN {_RELATIVE} ORDER BY v.model, v.number SKIP $offset LIMIT $limit
"""


def lock_parent(tx: Transaction, reference: str) -> str:
    """Return `name:3` for what `reference` means now. It cannot be deleted before the commit."""
    try:
        name, version = parse_reference(reference)
        lock_model(tx, name)
        return f"{name}:{find_version(tx, name, version, 'v.number AS number')['number']}"
    except (InvalidInput, NotFound, Conflict) as error:
        raise type(error)(f"The parent must be a version in this catalog. {error}") from None


def set_parent(tx: Transaction, name: str, number: int, parent: str) -> None:
    tx.run(_SET_PARENT, name=name, number=number, parent=parent)


def ancestors(db: Reads, name: str, number: int) -> list[Relative]:
    """Return the parent, its parent, and so on. A deleted one ends the list."""
    line = [row["relative"] for row in db.read(_ANCESTORS, name=name, number=number)]
    found = [Relative.model_validate(relative) for relative in line[1:]]
    if line and line[-1]["parent"]:
        model, version = parse_reference(line[-1]["parent"])
        found.append(Relative(model=model, version=int(version), status="deleted"))
    return found


def children(db: Reads, name: str, number: int, offset: int, limit: int) -> list[Relative]:
    rows = db.read(_CHILDREN, name=name, number=number, offset=offset, limit=limit)
    return [Relative.model_validate(row["relative"]) for row in rows]
