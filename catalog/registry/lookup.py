"""From a name and a version number, `latest` or an alias, to what they mean now."""

from typing import NamedTuple

from catalog.errors import CatalogError, Conflict, NotFound, unknown
from catalog.names import LATEST, is_version_number
from catalog.storage.database import Reads, Record, Transaction

_BY_NUMBER = "MATCH (v:Version {model: $name, number: $version})"
_BY_LATEST = "MATCH (:Model {name: $name})-[:LATEST]->(v)"
_BY_ALIAS = "MATCH (:Model {name: $name})-[:ALIAS {name: $version}]->(v)"
_LOCK = """
MERGE (counter:Counter {name: $name}) ON CREATE SET counter.last = 0
SET counter.locked = true
"""
_MODEL = "MATCH (m:Model {name: $name}) RETURN properties(m) AS model"
_CHOICES = """
MATCH (m:Model {name: $name})
RETURN [(m)-[a:ALIAS]->() | a.name] AS aliases, COLLECT {
    MATCH (m)-[:HAS_VERSION]->(v) RETURN v {.number, .status, .job} ORDER BY v.number DESC LIMIT 5
} AS newest
"""


class Resolved(NamedTuple):
    """A ready version, and the id of its graph."""

    model: str
    version: int
    graph: str


def resolve(db: Reads, name: str, version: str | int = LATEST) -> Resolved:
    """Return a version's graph in one round trip. Raise NotFound, or Conflict if it has none."""
    row = find_version(db, name, version, "v.number AS number, v.graph AS graph")
    if row["graph"] is None:
        state = find_version(db, name, row["number"], "v {.number, .status, .job} AS v")
        raise not_ready(name, state["v"])
    return Resolved(name, row["number"], row["graph"])


def find_version(db: Reads, name: str, version: str | int, columns: str) -> Record:
    """Return `columns`, which is Cypher about the version `v`."""
    version = str(version)
    match = _BY_LATEST if version == LATEST else _BY_ALIAS
    if is_version_number(version):
        match, version = _BY_NUMBER, int(version)
    # The second try is for a reader that came between the two halves of a commit that moves an
    # alias: Neo4j shows readers a commit's changes one by one.
    for _ in range(2):
        for row in db.read(f"{match} RETURN {columns}", name=name, version=version):
            return row
    raise _no_version(db, name, str(version))


def lock_name(tx: Transaction, name: str) -> Record | None:
    """Keep other writers off this name until the commit, and return its model, if any."""
    tx.run(_LOCK, name=name)
    return find_model(tx, name)


def lock_model(tx: Transaction, name: str) -> Record:
    """The same for a model that must exist."""
    tx.run("MATCH (counter:Counter {name: $name}) SET counter.locked = true", name=name)
    return model_properties(tx, name)


def find_model(db: Reads, name: str) -> Record | None:
    return next((row["model"] for row in db.read(_MODEL, name=name)), None)


def model_properties(db: Reads, name: str) -> Record:
    model = find_model(db, name)
    if model is None:
        raise no_model(db, name)
    return model


def no_model(db: Reads, name: str) -> NotFound:
    # One that was never ready is most often a misspelling itself.
    names = db.read("MATCH (m:Model)-[:LATEST]->() RETURN collect(m.name) AS names")[0]["names"]
    if name in ("torchvision", "timm", "hf"):
        return NotFound(f"{name}:NAME is a source. Submit it, and ask by the name that it gets.")
    return unknown("model", name[:200], names, "`catalog models` lists them.")


def not_ready(name: str, version: Record) -> Conflict:
    status, job = version["status"], version.get("job")
    if job is None:  # A published version is ready unless a restore lacked its document.
        advice = "Its graph document was lost. Publish the model again."
    elif status in ("failed", "cancelled"):
        advice = f"Its job {job} says why, and can be retried."
    else:
        advice = f"Wait for its job {job}."
    return Conflict(f"{name}:{version['number']} is not ready: its status is {status}. {advice}")


def _no_version(db: Reads, name: str, version: str) -> CatalogError:
    rows = db.read(_CHOICES, name=name)
    if not rows:
        return no_model(db, name)
    aliases, newest = sorted(rows[0]["aliases"]), rows[0]["newest"]
    if not newest:
        return NotFound(f"The model {name!r} has no versions. Submit or publish one.")
    if version == LATEST:
        return not_ready(name, newest[0])
    if is_version_number(version):
        numbers = ", ".join(str(v["number"]) for v in newest)
        return NotFound(f"The model {name!r} has no version {version}. Its newest: {numbers}.")
    known = [LATEST, *aliases]
    return unknown(
        "alias", version[:200], known, f"The model {name!r} has: {', '.join(known[:20])}."
    )
