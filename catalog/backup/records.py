"""Reading the records that a backup holds, consistently, while others write.

Neo4j has no snapshots. But whoever changes a model first locks its name, and no model depends on
another. So a few names are locked and read at a time, and their writers wait only that long.
"""

from collections.abc import Iterator

from catalog.backup.archive import Node, Part, Relationship, to_json
from catalog.errors import Busy
from catalog.projection.schema import DRAFT, NODES
from catalog.registry import lineage
from catalog.registry.lookup import lock_name
from catalog.registry.tokens import ADMIN
from catalog.storage.database import Database, Reads, Record, Transaction

_VERSIONS_IN_A_PART = 200
_READINGS = 10

_COLUMNS = """
RETURN elementId(n) AS id, labels(n) AS labels, properties(n) AS properties,
    [(n)-[r]->(end) | [type(r), elementId(end), properties(r)]] AS relationships
"""
# Records that belong to one model, each with the pattern that finds them by its name.
_OF_MODELS = {
    "Counter": "(n:Counter {name: name})",
    "Model": "(n:Model {name: name})",
    "Version": "(:Model {name: name})-[:HAS_VERSION]->(n)",
    "Profile": "(:Model {name: name})-[:HAS_VERSION]->()-[:HAS_PROFILE]->(n)",
    "Job": "(n:Job {model: name})",
    "Receipt": "(:Model {name: name})-[:HAS_VERSION]->()<-[:GAVE]-(n)",
    "Event": "(n:Event {model: name})",
}
_OF_GRAPHS = {"Graph", "Unfinished", DRAFT, *NODES}
# Records that mean nothing on another server. Every label not named here is backed up.
_OF_THIS_SERVER = {"Delivery", "Lease", "Restore", "Schema", "Session", "Worker"}

# A backup keeps no relationship between two parts. These repeatable statements make them again
# from their nodes' properties, once every part is restored.
LINKS_BETWEEN_MODELS = [lineage.LINK_ALL]


def model_batches(db: Reads) -> Iterator[list[str]]:
    """Yield every name that a model has or had, a few at a time."""
    names, weight = [], 0
    for row in db.read("MATCH (c:Counter) RETURN c.name AS name, c.last AS last ORDER BY name"):
        names.append(row["name"])
        weight += 1 + row["last"]
        if weight >= _VERSIONS_IN_A_PART:
            yield names
            names, weight = [], 0
    if names:
        yield names


def read_models(db: Database, names: list[str]) -> Part:
    """Return models with their versions, aliases, jobs and history, as they are at one moment."""

    def read(tx: Transaction) -> Part:
        for name in names:
            lock_name(tx, name)
        queries = (f"UNWIND $names AS name MATCH {of} {_COLUMNS}" for of in _OF_MODELS.values())
        return _part([row for query in queries for row in tx.read(query, names=names)])

    return db.transaction(read)


def read_rest(db: Reads) -> Part:
    """Return what belongs to no model: tokens, saved queries, and any label of a later release.

    These have no lock. They seldom change, so they are read until two readings agree.
    """
    earlier = _read_rest(db)
    for _ in range(_READINGS):
        if earlier == (later := _read_rest(db)):
            return later
        earlier = later
    raise Busy("Tokens or saved queries changed throughout the backup. Try again.")


def _read_rest(db: Reads) -> Part:
    labels = {row["label"] for row in db.read("CALL db.labels()")}
    rows = db.read(f"MATCH (n:Event) WHERE n.model IS NULL {_COLUMNS}")
    for label in sorted(labels - {*_OF_MODELS, *_OF_GRAPHS, *_OF_THIS_SERVER}):
        # Each server has an admin token of its own.
        wanted = "WHERE NOT (n:Token AND n.name = $admin)"
        escaped = label.replace("`", "``")
        rows += db.read(f"MATCH (n:`{escaped}`) {wanted} {_COLUMNS}", admin=ADMIN)
    return _part(rows)


def _part(rows: list[Record]) -> Part:
    found = {row["id"]: row for row in rows}
    position = {key: number for number, key in enumerate(found)}
    return Part(
        [Node(row["labels"], to_json(row["properties"])) for row in found.values()],
        [
            Relationship(kind, position[key], position[end], to_json(properties))
            for key, row in found.items()
            for kind, end, properties in row["relationships"]
            if end in position
        ],
    )
