"""A job's changes of status, and a worker's hold on it.

Celery's own redelivery would run a long job twice and a poisonous one for ever. So a worker claims
the job here and keeps renewing a lease, and each of its writes names the attempt: a worker that
was given up for dead can change nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from catalog.errors import NotFound
from catalog.graph.graph import Graph
from catalog.jobs.reading import FIELDS, UNFINISHED, job_row, no_job, requirements_of
from catalog.jobs.routing import Requirements
from catalog.protocol.jobs import JobKind, Worker
from catalog.protocol.registry import Environment, Status
from catalog.registry import profiles
from catalog.registry.lifecycle import mark_ready, set_status
from catalog.registry.lookup import lock_name
from catalog.storage.database import Database, Record, Transaction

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
_START = """
MATCH (j:Job {id: $id})
SET j.started_at = timestamp(), j.lease = timestamp() + $milliseconds
RETURN j.request AS request, coalesce(j.upload, j.model_upload) AS upload, j.sent AS sent,
    size(j.log) AS logged, j.arguments_file AS arguments_file, j.losses AS losses,
    coalesce(j.may_replace_profiles, false) AS may_replace_profiles
"""
# Cutting at the offset makes it safe to repeat a write whose answer was lost.
_RENEW = """
MATCH (j:Job {id: $id}) SET j.locked = true
WITH j WHERE j.status = 'running' AND j.attempts = $attempt
SET j.lease = timestamp() + $milliseconds, j += $progress
FOREACH (_ IN CASE $text WHEN '' THEN [] ELSE [1] END | SET j.log = left(j.log, $offset) + $text)
RETURN true AS held
"""
_EXPIRED = "MATCH (j:Job {status: 'running'}) WHERE j.lease < timestamp() RETURN j.id AS id"


def lock_job(tx: Transaction, job: str) -> Record:
    """Lock a job's model and then the job, in the order that the registry's own changes do."""
    lock_name(tx, job_row(tx, job)["model"])
    for row in tx.run(_LOCK, id=job):
        return dict(row["job"])
    raise no_job(job)


def move(
    tx: Transaction,
    job: Record,
    status: Status,
    *,
    error: str | None = None,
    actor: str | None = None,
    **changes: Any,
) -> None:
    """Change a locked job. A version is made ready by `mark_ready`, which needs its graph."""
    changes.update(status=status, stage=_STAGES.get(status, "done"), error=error, waiting=None)
    if status == "queued":
        changes.update(worker=None, isolation=None)
    tx.run(_MOVE, id=job["id"], changes=changes, finished=status not in UNFINISHED)
    if status != "ready" and job["kind"] == "trace":
        set_status(tx, job["model"], job["version"], status, error, actor)


@dataclass(frozen=True)
class Claim:
    job: str
    attempt: int
    needs: Requirements
    # For `read_request`.
    request: str
    arguments_file: str | None
    upload: str | None
    notes: list[str]
    # When its message was last sent, and how long its log was.
    sent: int
    logged: int
    # How many earlier attempts were cut short.
    losses: int
    may_replace_profiles: bool
    kind: JobKind


def claim(db: Database, job: str, worker: Worker, seconds: float) -> Claim | None:
    """Take a queued job. None means that the message was stale."""

    def take(tx: Transaction) -> Claim | None:
        row = _locked(tx, job)
        if not row or row["status"] != "queued":
            return None
        if not (needs := requirements_of(row)).met_by(worker):
            return None
        attempt = row["attempts"] + 1
        move(tx, row, "running", attempts=attempt, worker=worker.id, isolation=worker.isolation)
        started = tx.run(_START, id=job, milliseconds=int(seconds * 1000))[0]
        return Claim(job, attempt, needs, notes=row["notes"], kind=row["kind"], **started)

    return db.transaction(take)


def renew(
    db: Database, held: Claim, seconds: float, progress: Record, offset: int, text: str
) -> bool:
    """Extend the lease, and record `progress` and the log's new `text`.

    False once the job is cancelled or someone else's.
    """
    lease = {"id": held.job, "attempt": held.attempt, "milliseconds": int(seconds * 1000)}
    return bool(db.write(_RENEW, **lease, progress=progress, offset=offset, text=text))


def succeed(
    db: Database,
    held: Claim,
    graph: Graph,
    environment: Environment,
    profile: Record | None = None,
) -> bool:
    """Attach a written graph and a stored profile, unless the job has been taken away."""

    def attach(tx: Transaction, row: Record) -> None:
        name, number = row["model"], row["version"]
        if held.kind == "trace":
            mark_ready(tx, name, number, graph, environment)
        if profile:
            may_replace = held.may_replace_profiles
            profiles.attach(tx, name, number, profile, row["submitted_by"], may_replace=may_replace)
        move(tx, row, "ready", ran_on=environment.device)

    return _if_still_held(db, held, attach)


def fail(db: Database, held: Claim, error: str) -> None:
    _if_still_held(db, held, partial(move, status="failed", error=error))


def hand_back(db: Database, held: Claim) -> None:
    """Queue a job again because its worker is stopping. That does not count against it."""
    _if_still_held(db, held, partial(_requeue, reason="Its worker was stopped", losses=held.losses))


def lose(db: Database, held: Claim, reason: str, most_attempts: int) -> None:
    """Queue a job again after a mishap that need not be the model's fault."""
    _if_still_held(db, held, partial(_count_loss, reason=reason, most_attempts=most_attempts))


def recover_expired(db: Database, most_attempts: int, but: str | None) -> list[str]:
    """Take back the jobs whose workers have fallen silent, `but` the caller's own."""

    def recover(tx: Transaction, job: str) -> bool:
        row = _locked(tx, job)
        if not row or row["status"] != "running" or not row["expired"]:
            return False
        _count_loss(tx, row, f"The worker {row['worker']} stopped answering", most_attempts)
        return True

    expired = [row["id"] for row in db.read(_EXPIRED) if row["id"] != but]
    return [job for job in expired if db.transaction(partial(recover, job=job))]


def _count_loss(tx: Transaction, row: Record, reason: str, most_attempts: int) -> None:
    losses = row["losses"] + 1
    if losses < most_attempts:
        _requeue(tx, row, reason, losses)
        return
    error = (
        f"{reason}. The job has now been cut short {losses} times (CATALOG_JOB_ATTEMPTS), which "
        "most often means that the host runs out of memory. Retry it, or submit it with "
        "--device meta."
    )
    move(tx, row, "failed", error=error, losses=losses)


def _requeue(tx: Transaction, row: Record, reason: str, losses: int) -> None:
    notes = [*row["notes"], f"{reason}, so the job was queued again."]
    move(tx, row, "queued", notes=notes, losses=losses)


def _if_still_held(
    db: Database, held: Claim, change: Callable[[Transaction, Record], None]
) -> bool:
    """Change the locked job, unless it was cancelled, deleted or given to another attempt."""

    def work(tx: Transaction) -> bool:
        row = _locked(tx, held.job)
        if not row or (row["status"], row["attempts"]) != ("running", held.attempt):
            return False
        change(tx, row)
        return True

    return db.transaction(work)


def _locked(tx: Transaction, job: str) -> Record | None:
    try:
        return lock_job(tx, job)
    except NotFound:  # Cancelled, and its version deleted.
        return None
