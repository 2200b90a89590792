"""The one way in which a job changes status: locked, and together with its version."""

from typing import Any

from catalog.jobs.reading import FIELDS, UNFINISHED, job_row, no_job
from catalog.protocol.jobs import JobStatus
from catalog.registry.lifecycle import set_status
from catalog.registry.lookup import lock_name
from catalog.storage.database import Record, Transaction

# The SET takes the node's write lock, so what is returned is the newest state.
_LOCK = f"""
MATCH (j:Job {{id: $id}}) SET j.locked = true
RETURN {FIELDS} AS job
"""
_MOVE = """
MATCH (j:Job {id: $id})
SET j += $changes, j.finished_at = CASE WHEN $finished THEN timestamp() END,
    j.sent = CASE WHEN $changes.status = 'queued' THEN timestamp() ELSE j.sent END
"""
_STAGES = {"queued": "queued", "running": "preparing"}


def lock_job(tx: Transaction, job: str) -> Record:
    """Lock a job's model and then the job, in the order that the registry's own changes do."""
    lock_name(tx, job_row(tx, job)["model"])
    for row in tx.run(_LOCK, id=job):
        return dict(row["job"])
    raise no_job(job)


def move(
    tx: Transaction,
    job: Record,
    status: JobStatus,
    *,
    error: str | None = None,
    actor: str | None = None,
    **changes: Any,
) -> None:
    """Change a locked job. A version is made ready by `mark_ready`, which needs its graph."""
    changes.update(status=status, stage=_STAGES.get(status, "done"), error=error)
    tx.run(_MOVE, id=job["id"], changes=changes, finished=status not in UNFINISHED)
    if status != "ready" and job["kind"] == "trace":
        set_status(tx, job["model"], job["version"], status, error, actor)
