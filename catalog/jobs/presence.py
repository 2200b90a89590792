"""Which workers are alive. Every time is the database's, so hosts' clocks need not agree."""

from catalog.protocol.jobs import Worker
from catalog.storage.database import Database, Reads

_ANNOUNCE = """
MERGE (w:Worker {id: $properties.id}) ON CREATE SET w.started_at = timestamp()
SET w += $properties, w.until = timestamp() + $milliseconds
WITH w MATCH (dead:Worker) WHERE dead.until < timestamp() - 3600000 DELETE dead
"""
_LIVE = """
MATCH (w:Worker) WHERE w.until > timestamp()
RETURN w {.*, job: COLLECT { MATCH (j:Job {status: 'running', worker: w.id}) RETURN j.id }[0]} AS w
ORDER BY w.queue, w.host, w.device, w.id
"""


def announce(db: Database, worker: Worker, seconds: float) -> None:
    """Count a worker as alive for that long, and forget those that have been dead for an hour."""
    properties = worker.model_dump(exclude={"job", "started_at"})
    db.write(_ANNOUNCE, properties=properties, milliseconds=int(seconds * 1000))


def leave(db: Database, worker: Worker) -> None:
    db.write("MATCH (w:Worker {id: $id}) DELETE w", id=worker.id)


def live_workers(db: Reads) -> list[Worker]:
    return [Worker.model_validate(row["w"]) for row in db.read(_LIVE)]
