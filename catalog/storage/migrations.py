"""The database's schema, and the numbered steps that bring an older one up to date."""

import json
import logging
from collections.abc import Callable
from contextlib import suppress

from neo4j.exceptions import ClientError

from catalog.errors import Conflict, NotFound, Unavailable
from catalog.redaction import mask, public_uri, secrets_in, split_arguments
from catalog.storage.database import Database, Record
from catalog.storage.leases import lease
from catalog.storage.store import Store

logger = logging.getLogger(__name__)

Migration = Callable[[Store], None]

_SET_VERSION = "MERGE (s:Schema) ON CREATE SET s.created_at = datetime() SET s.version = $number"


def _unique(name: str, label: str, *keys: str) -> str:
    properties = ", ".join(f"n.{key}" for key in keys)
    return (
        f"CREATE CONSTRAINT {name} IF NOT EXISTS FOR (n:{label}) REQUIRE ({properties}) IS UNIQUE"
    )


def _index(name: str, label: str, *keys: str) -> str:
    properties = ", ".join(f"n.{key}" for key in keys)
    return f"CREATE INDEX {name} IF NOT EXISTS FOR (n:{label}) ON ({properties})"


def _step(*statements: str) -> Migration:
    """Return a step that runs each statement in a transaction of its own."""

    def run(store: Store) -> None:
        for statement in statements:
            _run(store.db, statement)
        store.db.read("CALL db.awaitIndexes()")

    return run


# A composite index serves only queries that name all of its properties, and people write
# `{graph: $graph}` alone. So every public label of a graph has an index on `graph` too.
_FIRST_RELEASE = _step(
    _unique("model_name", "Model", "name"),
    _unique("counter_name", "Counter", "name"),
    _unique("version_model_number", "Version", "model", "number"),
    _unique("receipt_key", "Receipt", "key"),
    _unique("event_id", "Event", "id"),
    _index("event_model", "Event", "model"),
    _index("event_model_alias", "Event", "model", "alias"),
    _unique("token_id", "Token", "id"),
    _unique("token_digest", "Token", "digest"),
    _unique("token_live_name", "Token", "live_name"),
    _unique("session_digest", "Session", "digest"),
    _unique("graph_id", "Graph", "id"),
    _unique("unfinished_graph", "Unfinished", "graph"),
    _unique("saved_query", "SavedQuery", "name"),
    _index("op_by_graph", "Op", "graph"),
    _index("gradop_by_graph", "GradOp", "graph"),
    _index("tensor_by_graph", "Tensor", "graph"),
    _index("usage_by_graph", "Usage", "graph"),
    _index("summary_by_graph", "Summary", "graph"),
    _index("module_by_graph", "Module", "graph"),
    _index("draft_by_graph", "Draft", "graph"),
    _index("module_by_graph_path", "Module", "graph", "path"),
    _index("module_by_graph_index", "Module", "graph", "index"),
    _index("op_by_graph_index", "Op", "graph", "index"),
    _index("usage_by_graph_kind_name", "Usage", "graph", "kind", "name"),
    _index("graph_by_graph", "Graph", "graph"),
    _index("graph_by_fingerprint", "Graph", "fingerprint"),
    _unique("job_id", "Job", "id"),
    _index("job_status", "Job", "status"),
    _index("job_model", "Job", "model"),
    _index("job_position", "Job", "position"),
    _index("job_upload", "Job", "upload"),
    _unique("worker_id", "Worker", "id"),
)

_CURRENT_VERSIONS = """
MATCH (m:Model)
WITH m, COLLECT { MATCH (m)-[:HAS_VERSION]->(v) WHERE NOT v.archived RETURN v
    ORDER BY v.number DESC } AS versions
WITH m, versions[0].status AS status, [v IN versions WHERE v.status = 'ready'][0] AS current
SET m.current = current.number, m.params = current.params, m.flops = current.flops,
    m.layers = current.layers, m.status = status
WITH m, current WHERE current IS NOT NULL
MERGE (m)-[:CURRENT]->(current)
"""

# A worker of schema 7 does not notice an upgrade. It takes only jobs whose `queue` is its own, and
# writes only to a job that is running.
_LOCK_OUT_OLD_WORKERS = """
MATCH (j:Job) WHERE j.queue IS NOT NULL
SET j.worker_queue = j.queue REMOVE j.queue
WITH j WHERE j.status = 'running'
SET j.status = 'queued', j.stage = 'queued', j.worker = null, j.isolation = null,
    j.notes = j.notes + 'The catalog was upgraded, so the job was queued again.'
WITH j MATCH (j)-[:BUILDS]->(v:Version {status: 'running'})
SET v.status = 'queued'
"""

_MAY_HOLD_SECRETS = {
    "Job": ("request", "log", "error"),
    "Version": ("weights_uri",),
    "Event": ("changes",),
    "Delivery": ("changes", "body"),
}
# A version holds a copy of its job's error.
_REDACT = """
MATCH (n) WHERE elementId(n) = $id
OPTIONAL MATCH (n)-[:BUILDS]->(v:Version) WHERE v.error = n.error
SET n += $changes SET v.error = n.error
"""
_BATCH = 200


def _remove_secrets(store: Store) -> None:
    """Up to schema 7, job arguments and weights URIs were stored as they were given."""
    db = store.db
    _step(_index("job_arguments_file", "Job", "arguments_file"))(store)
    store.secrets.make_private()
    for label, names in _MAY_HOLD_SECRETS.items():
        ids = [row["id"] for row in db.read(f"MATCH (n:{label}) RETURN elementId(n) AS id")]
        fields = ", ".join(f".{name}" for name in names)
        for start in range(0, len(ids), _BATCH):
            found = db.read(
                f"MATCH (n) WHERE elementId(n) IN $ids RETURN elementId(n) AS id, n {{{fields}}}",
                ids=ids[start : start + _BATCH],
            )
            for row in found:
                changes, hidden = redact_record(row["n"])
                if hidden:
                    changes["arguments_file"] = store.keep_arguments(hidden)
                if changes:
                    db.write(_REDACT, id=row["id"], changes=changes)


def redact_record(record: Record) -> tuple[Record, Record]:
    """Return the changes that rid a node of schema 7 of secrets, and a job's hidden arguments."""
    redacted: Record = {}
    hidden: Record = {}
    if record.get("request") and "hidden" not in (request := json.loads(record["request"])):
        request["arguments"], hidden = split_arguments(request["arguments"])
        if hidden:
            redacted["request"] = json.dumps({**request, "hidden": list(hidden)})
    for name in ("log", "error"):
        if record.get(name):
            redacted[name] = mask(record[name], secrets_in(hidden))
    if record.get("weights_uri"):
        redacted["weights_uri"] = public_uri(record["weights_uri"])
    changes = json.loads(record.get("changes") or "{}")
    if (uri := changes.get("weights_uri", {}).get("before")) and uri != public_uri(uri):
        changes["weights_uri"]["before"] = public_uri(uri)
        redacted |= {"changes": json.dumps(changes), "body": None}
    return {name: text for name, text in redacted.items() if text != record.get(name)}, hidden


# Step n brings a database from version n - 1 to n. Append a step, and never change a released one.
# A step spells out its labels and properties, since the rest of the code moves on. One that was
# interrupted runs again, as do those after a restored backup's version, so it must be repeatable.
MIGRATIONS: list[Migration] = [
    _FIRST_RELEASE,
    _step(_index("version_graph", "Version", "graph"), _index("graph_layout", "Graph", "layout")),
    _step(_CURRENT_VERSIONS),
    _step(
        _unique("person_id", "Person", "id"),
        _unique("person_name", "Person", "name"),
        _unique("webhook_id", "Webhook", "id"),
        _index("webhook_secret_file", "Webhook", "secret_file"),
        _unique("delivery_id", "Delivery", "id"),
        _index("delivery_webhook", "Delivery", "webhook"),
        _index("delivery_due_at", "Delivery", "due_at"),
    ),
    _step(_index("job_model_files", "Job", "model_files")),
    _step(_index("profile_file", "Profile", "file")),
    _step(
        _index("call_by_graph", "Call", "graph"),
        _index("call_by_graph_index", "Call", "graph", "index"),
        _index("port_by_graph", "Port", "graph"),
    ),
    _step(
        _LOCK_OUT_OLD_WORKERS,
        _CURRENT_VERSIONS,
        # No query needs these, and each takes about 200 bytes for an op.
        "DROP INDEX module_by_graph_index IF EXISTS",
        "DROP INDEX usage_by_graph IF EXISTS",
    ),
    _remove_secrets,
]


def migrate(store: Store) -> None:
    """Bring the database up to this release's schema, and claim the file store for it.

    Any number of processes can call this. It raises Conflict if the store is another catalog's.
    """
    if _supported_version(store.db) < len(MIGRATIONS):
        _run_steps(store)
    # Questions need no file store. The collector claims it too, before it deletes anything.
    with suppress(Unavailable):
        store.claim_files()


def _run_steps(store: Store) -> None:
    _run(store.db, _unique("lease_key", "Lease", "key"))
    with lease(store, "schema"):
        store.require_own_files()
        for number in range(_supported_version(store.db) + 1, len(MIGRATIONS) + 1):
            logger.info("migrating the database", extra={"schema": number})
            MIGRATIONS[number - 1](store)
            store.db.write(_SET_VERSION, number=number)


def require_catalog(db: Database) -> int:
    """Return the schema version of a database that must already hold a catalog."""
    if version := _supported_version(db):
        return version
    raise NotFound("This Neo4j holds no catalog. Check CATALOG_NEO4J_URL.")


def _supported_version(db: Database) -> int:
    version = db.read("OPTIONAL MATCH (s:Schema) RETURN max(s.version) AS v")[0]["v"] or 0
    if version > len(MIGRATIONS):
        raise Conflict(
            f"The database has schema version {version}, and this release knows versions up to "
            f"{len(MIGRATIONS)}. Upgrade torch-catalog; nothing was changed."
        )
    return int(version)


def _run(db: Database, statement: str) -> None:
    try:
        db.write(statement)
    except ClientError as error:
        # IF NOT EXISTS does not cover another process creating it at the same moment, as one
        # does when a slow server has let the lease run out.
        if "AlreadyExists" not in (error.code or ""):
            raise
