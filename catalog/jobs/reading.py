"""Jobs and their logs, as people see them."""

from collections.abc import Sequence

from catalog.errors import NotFound
from catalog.jobs.routing import Needs, live_workers
from catalog.protocol.jobs import Job, JobLog, JobStatus, Worker, Workers
from catalog.storage.database import Reads, Record

UNFINISHED = ("queued", "running")

# All but the log and the request, which can be long.
FIELDS = """j {
    .id, .model, .version, .source, .status, .stage, .error, .notes, .device, .ran_on, .queue,
    .needs_isolation, .attempts, .losses, .worker, .isolation, .submitted_by, .position,
    .is_code, .waiting, .created_at, .started_at, .finished_at, expired: j.lease < timestamp(),
    kind: coalesce(j.kind, 'trace')
}"""
_LOG = """
MATCH (j:Job {id: $id})
WITH j.status AS status, j.log AS log
RETURN status, substring(log, $offset) AS text, size(log) AS length
"""
_COUNTS = """
RETURN COUNT { (:Job {status: 'queued'}) } AS queued,
    COUNT { (:Job {status: 'running'}) } AS running
"""


def get_job(db: Reads, job: str) -> Job:
    return _jobs(db, [job_row(db, job)])[0]


def list_jobs(
    db: Reads, statuses: Sequence[JobStatus], model: str | None, before: str | None, limit: int
) -> list[tuple[str, Job]]:
    """Return jobs, the newest first, each with the place to go on from."""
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
    rows = [row["job"] for row in found]
    return [(row["position"], job) for row, job in zip(rows, _jobs(db, rows), strict=True)]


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


def needs_of(row: Record) -> Needs:
    return Needs(row["queue"], row["device"], row["needs_isolation"])


def no_job(job: str) -> NotFound:
    return NotFound(f"There is no job {job[:100]!r}. `catalog jobs` lists them.")


def _jobs(db: Reads, rows: list[Record]) -> list[Job]:
    queued = {row["id"] for row in rows if row["status"] == "queued"}
    # A worker may have claimed one of these since they were read, and is not in its way.
    workers = [
        worker.model_copy(update={"job": None}) if worker.job in queued else worker
        for worker in (live_workers(db) if queued else [])
    ]
    return [Job.model_validate({**row, "waiting": _waiting(row, workers)}) for row in rows]


def _waiting(row: Record, workers: list[Worker]) -> str | None:
    if row["status"] == "running" and row["expired"]:
        return (
            f"Its worker {row['worker']} is gone, or has stopped answering. Any live worker will "
            "queue the job again; if `catalog workers` lists none, start one."
        )
    if row["status"] == "queued":
        return needs_of(row).why_waiting(workers)
    reason: str | None = row["waiting"]
    return reason
