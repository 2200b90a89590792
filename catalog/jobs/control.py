"""Cancelling and retrying a job."""

from catalog.errors import Conflict
from catalog.jobs.attempts import lock_job, move
from catalog.jobs.broker import Broker, dispatch
from catalog.jobs.reading import UNFINISHED, get_job
from catalog.jobs.submission import model_digests, needs_isolation, require_arguments, submission_of
from catalog.jobs.uploads import NOT_KEPT
from catalog.protocol.jobs import Job
from catalog.protocol.registry import Identity, Metadata
from catalog.registry import access
from catalog.registry.lifecycle import check_may_add
from catalog.registry.lookup import model_properties
from catalog.storage.database import Database, Record, Transaction
from catalog.storage.store import Store


def cancel(db: Database, job: str, actor: Identity) -> Job:
    """End a job now. Its worker learns of that when it next renews the lease."""

    def change(tx: Transaction) -> None:
        row = _lock_own(tx, job, actor, "cancel")
        if row["status"] in UNFINISHED:
            move(tx, row, "cancelled", actor=actor.name)
        elif row["status"] != "cancelled":
            raise Conflict(f"The job {job} has already ended: it is {row['status']}.")

    db.transaction(change)
    return get_job(db, job, actor)


def retry(store: Store, broker: Broker, job: str, actor: Identity, *, must_isolate: bool) -> Job:
    """Queue a failed or cancelled job again, for the same version."""
    db, submitted = store.db, submission_of(store, job)

    def change(tx: Transaction) -> None:
        row = _lock_own(tx, job, actor, "retry")
        if row["status"] not in ("failed", "cancelled"):
            raise Conflict(
                f"The job {job} is {row['status']}. Only a failed or cancelled one can be retried."
            )
        check_may_add(actor, model_properties(tx, row["model"]), Metadata())
        if not submitted.files_kept:
            raise Conflict(NOT_KEPT)
        require_arguments(submitted.submission)
        move(
            tx,
            row,
            "queued",
            notes=[f"Retried by {actor.name}."],
            needs_isolation=needs_isolation(submitted.submission, must_isolate),
            model_files=model_digests(submitted.submission),
            losses=0,
            started_at=None,
        )

    broker.check()
    db.transaction(change)
    dispatch(db, broker, job)
    return get_job(db, job, actor)


def _lock_own(tx: Transaction, job: str, actor: Identity, doing: str) -> Record:
    row = lock_job(tx, job)
    if row["submitted_by"] != actor.name:
        model = model_properties(tx, row["model"])
        access.require_manager(actor, model, f"{doing} another's jobs for")
    return row
