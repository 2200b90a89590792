"""Jobs that profile a ready version, from the source that it was submitted with."""

import uuid
from contextlib import ExitStack
from typing import Literal

from pydantic import field_validator

from catalog.errors import Conflict
from catalog.graph.graph import Graph
from catalog.jobs.broker import Broker, dispatch
from catalog.jobs.reading import job_row
from catalog.jobs.routing import check_job_device, check_queue
from catalog.jobs.submission import (
    checked_requirements,
    create_job,
    request_text,
    require_arguments,
    submission_of,
)
from catalog.projection.documents import load_graph
from catalog.protocol.jobs import Submitted
from catalog.protocol.registry import Identity, Metadata, Request
from catalog.registry.lifecycle import check_may_add
from catalog.registry.lookup import Resolved, find_version, lock_model, resolve
from catalog.registry.profiles import check_belongs
from catalog.storage.database import Reads, Transaction
from catalog.storage.leases import lease
from catalog.storage.store import Store

_SAME_JOB = """
MATCH (:Version {model: $model, number: $number})<-[:BUILDS]-(j:Job {kind: 'profile'})
WHERE j.status = 'queued' AND j.request = $request
    AND [j.worker_queue, j.device, j.needs_isolation] = $needs AND j.submitted_by = $actor
RETURN j.id AS id
"""


class ProfileRequest(Request):
    """Where and how to profile a version."""

    device: str = "auto"
    """`auto`, `cpu`, `cuda`, `cuda:N`, or `meta` for memory alone, with no weights."""
    queue: str | None = None
    """By default, the queue that the version was submitted to."""
    autocast: Literal["bfloat16", "float16"] | None = None

    _check_device = field_validator("device")(check_job_device)
    _check_queue = field_validator("queue")(lambda queue: queue and check_queue(queue))


def has_source(db: Reads, version: Resolved) -> bool:
    return _first_job(db, version) is not None


def queue_profile(
    store: Store,
    broker: Broker,
    version: Resolved,
    wanted: ProfileRequest,
    actor: Identity,
    *,
    must_isolate: bool,
) -> Submitted:
    """Return a new job, or one just like it that is still waiting."""
    name, number = version.model, version.version
    first = _first_job(store.db, version)
    if first is None:
        raise Conflict(
            f"{name}:{number} was published, so the server has no source to run. Profile it where "
            "the code is: `catalog publish SOURCE --profile --if-changed`."
        )
    original = submission_of(store, first).submission
    changes = {"profile": True, "queue": wanted.queue or original.queue}
    submission = original.model_copy(update=wanted.model_dump() | changes)
    require_arguments(submission)
    needs = checked_requirements(store, submission, must_isolate)
    broker.check()
    new = uuid.uuid4().hex

    def accept(tx: Transaction) -> str:
        check_may_add(actor, lock_model(tx, name), Metadata())
        _first_job(tx, version)  # The version may have been deleted meanwhile.
        same = {"request": request_text(submission), "needs": list(needs), "actor": actor.name}
        for row in tx.run(_SAME_JOB, model=name, number=number, **same):
            return str(row["id"])
        create_job(store, tx, new, name, number, submission, needs, actor, "profile")
        return new

    with ExitStack() as leases:
        for digest in submission.digests:
            leases.enter_context(lease(store, digest))
            if not store.files.exists(digest):
                raise Conflict(
                    f"The files that {name}:{number} was submitted with are no longer kept. Use "
                    "`catalog publish SOURCE --profile --if-changed`, or submit it with --profile."
                )
        job = store.db.transaction(accept)
    if job == new:
        dispatch(store.db, broker, job)
    return Submitted(job=job, model=name, version=number)


def check_result(store: Store, job: str, profiled: Graph) -> None:
    """The source may give another model by now, as after an upgrade of its library."""
    row = job_row(store.db, job)
    check_belongs(
        profiled, load_graph(store, resolve(store.db, row["model"], row["version"]).graph)
    )


def _first_job(db: Reads, version: Resolved) -> str | None:
    job: str | None = find_version(db, version.model, version.version, "v.job AS job")["job"]
    return job
