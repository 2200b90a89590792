"""Jobs and their logs, as people see them."""

from collections.abc import Sequence

from catalog.errors import NotFound
from catalog.jobs.routing import Requirements, live_workers
from catalog.protocol.jobs import Job, JobLog, Worker, Workers
from catalog.protocol.registry import Identity, Status
from catalog.registry import access
from catalog.storage.database import Reads, Record

UNFINISHED = ("queued", "running")

# A job has no `queue`, so that no worker of release 0.2 takes it. An API of that release which is
# still running after the upgrade writes one all the same.
QUEUE = "coalesce(j.worker_queue, j.queue)"
# All but the log and the request, which can be long.
FIELDS = f"""j {{
    .id, .model, .version, .source, .status, .stage, .error, .notes, .device, .ran_on,
    .needs_isolation, .attempts, .losses, .worker, .isolation, .submitted_by, .position,
    .waiting, .created_at, .started_at, .finished_at, expired: j.lease < timestamp(),
    kind: coalesce(j.kind, 'trace'), queue: {QUEUE}
}}"""
_LOG = """
MATCH (j:Job {id: $id})
WITH j.status AS status, j.log AS log
RETURN status, substring(log, $offset) AS text, size(log) AS length
"""
_COUNTS = """
RETURN COUNT { (:Job {status: 'queued'}) } AS queued,
    COUNT { (:Job {status: 'running'}) } AS running
"""
_OWNERS = """
MATCH (m:Model) WHERE m.name IN $names
RETURN m.name AS name, m.team AS team, m.created_by AS created_by
"""


def get_job(db: Reads, job: str, caller: Identity) -> Job:
    return describe(db, [job_row(db, job)], caller)[0]


def list_jobs(
    db: Reads, statuses: Sequence[Status], model: str | None, before: str | None, limit: int
) -> list[Record]:
    """Return rows for `describe`, the newest first. `before` is a row's `position`."""
    conditions = ["j.position < $before"]
    conditions += ["j.status IN $statuses"] if statuses else []
    conditions += ["j.model = $model"] if model else []
    found = db.read(
        f"MATCH (j:Job) WHERE {' AND '.join(conditions)} "
        f"WITH j ORDER BY j.position DESC LIMIT $limit RETURN {FIELDS} AS job",
        before=before or "~",
        statuses=list(statuses),
        model=model,
        limit=limit,
    )
    return [row["job"] for row in found]


def read_log(db: Reads, job: str, offset: int) -> JobLog:
    for row in db.read(_LOG, id=job, offset=offset):
        return JobLog(text=row["text"], offset=row["length"], done=row["status"] not in UNFINISHED)
    raise no_job(job)


def workload(db: Reads) -> Workers:
    return Workers(items=live_workers(db), next=None, **db.read(_COUNTS)[0])


def job_row(db: Reads, job: str) -> Record:
    for row in db.read(f"MATCH (j:Job {{id: $id}}) RETURN {FIELDS} AS job", id=job):
        return dict(row["job"])
    raise no_job(job)


def requirements_of(row: Record) -> Requirements:
    return Requirements(row["queue"], row["device"], row["needs_isolation"])


def no_job(job: str) -> NotFound:
    return NotFound(f"There is no job {job[:100]!r}. `catalog jobs` lists them.")


def describe(db: Reads, rows: list[Record], caller: Identity) -> list[Job]:
    """A submitter can manage their own jobs, and those of the models that they manage."""
    queued = {row["id"] for row in rows if row["status"] == "queued"}
    # A worker may have claimed one of these since they were read, and is not in its way.
    workers = [
        worker.model_copy(update={"job": None}) if worker.job in queued else worker
        for worker in (live_workers(db) if queued else [])
    ]
    models = db.read(_OWNERS, names=[row["model"] for row in rows])
    managed = {model["name"] for model in models if access.manages(caller, model)}

    def job(row: Record) -> Job:
        is_own = row["submitted_by"] == caller.name and access.has_role(caller, "submitter")
        row = row | {"waiting": _waiting(row, workers)}
        return Job(**row, can_manage=is_own or row["model"] in managed)

    return [job(row) for row in rows]


def _waiting(row: Record, workers: list[Worker]) -> str | None:
    if row["status"] == "running" and row["expired"]:
        return (
            f"Its worker {row['worker']} is gone, or has stopped answering. Any live worker will "
            "queue the job again; if `catalog workers` lists none, start one."
        )
    if row["status"] == "queued":
        return requirements_of(row).why_waiting(workers)
    reason: str | None = row["waiting"]
    return reason
