"""Telling workers about queued jobs, and telling them again when Redis has forgotten."""

import logging

from catalog.errors import NotFound, Unavailable
from catalog.jobs.broker import Broker
from catalog.jobs.presence import live_workers
from catalog.jobs.reading import job_row, needs_of
from catalog.jobs.routing import needs_met_by, routes_of
from catalog.protocol.jobs import Worker
from catalog.storage.database import Database

# Time for a message to get from a commit to a worker's claim.
_DELIVERY_MILLISECONDS = 3000
_OVERDUE = """
MATCH (j:Job {status: 'queued'})
WHERE [j.queue, j.device, j.needs_isolation] IN $needs
    AND j.sent < coalesce($before, timestamp()) - $delivery
RETURN j {.id, .queue, .device, .needs_isolation} AS job ORDER BY j.position LIMIT 1000
"""
_SENT = "MATCH (j:Job) WHERE j.id IN $ids SET j.sent = timestamp()"

logger = logging.getLogger(__name__)


def dispatch(db: Database, broker: Broker, job: str) -> None:
    """Send a job's message if it is queued. If that fails, a worker will find it overdue."""
    try:
        row = job_row(db, job)
        if row["status"] == "queued":
            broker.send(job, needs_of(row).route(live_workers(db)))
    except (Unavailable, NotFound) as error:
        logger.warning("job not sent", extra={"job": job, "reason": str(error)})


def resend_overdue(db: Database, broker: Broker, worker: Worker, before: int | None) -> list[str]:
    """Send again what should have reached `worker` by now, and return those ids.

    For an idle worker that is every queued job that it could take. For a busy one it is those
    sent `before` the job that it has, so a long queue is not sent over and over.
    """
    workers, routes = live_workers(db), routes_of(worker)
    wanted = [list(needs) for needs in needs_met_by(worker) if needs.route(workers) in routes]
    rows = db.read(_OVERDUE, needs=wanted, before=before, delivery=_DELIVERY_MILLISECONDS)
    for row in rows:
        broker.send(row["job"]["id"], needs_of(row["job"]).route(workers))
    ids = [row["job"]["id"] for row in rows]
    if ids:
        db.write(_SENT, ids=ids)
    return ids
