"""Following, cancelling and retrying jobs, and the workers that do them."""

from typing import Annotated

from fastapi import APIRouter, Query

from catalog.jobs import control, reading
from catalog.protocol.jobs import Job, JobLog, JobStatus, Workers
from catalog_api.deps import Page, Reader, StoreDep, Submitter
from catalog_api.paging import Paged
from catalog_api.routes.submit import BrokerDep, MustIsolate

router = APIRouter(tags=["jobs"])


@router.get("/jobs")
def list_jobs(
    store: StoreDep,
    page: Page,
    reader: Reader,
    status: Annotated[list[JobStatus] | None, Query(description="Any of these.")] = None,
    model: str | None = None,
) -> Paged[Job]:
    """Jobs, the newest first."""
    rows = reading.list_jobs(store.db, status or [], model, page.after(str), page.limit + 1)
    found = page.cut(rows, lambda row: row[0])
    jobs = control.for_caller(store.db, reader, [job for _, job in found.items])
    return Paged(items=jobs, next=found.next)


@router.get("/jobs/{job}")
def get_job(job: str, reader: Reader, store: StoreDep) -> Job:
    return control.for_caller(store.db, reader, [reading.get_job(store.db, job)])[0]


@router.get("/jobs/{job}/log")
def get_job_log(
    job: str,
    store: StoreDep,
    offset: Annotated[int, Query(ge=0, lt=2**31, description="From the answer before.")] = 0,
) -> JobLog:
    """What the model has printed."""
    return reading.read_log(store.db, job, offset)


@router.post("/jobs/{job}/cancel")
def cancel_job(job: str, actor: Submitter, store: StoreDep) -> Job:
    return control.cancel(store.db, job, actor)


@router.post("/jobs/{job}/retry")
def retry_job(
    job: str, actor: Submitter, store: StoreDep, broker: BrokerDep, must_isolate: MustIsolate
) -> Job:
    """Queue a failed or cancelled job again. It keeps its id and its version."""
    return control.retry(store, broker, job, actor, must_isolate=must_isolate)


@router.get("/workers")
def list_workers(store: StoreDep) -> Workers:
    """The live workers, each with the isolation that it has in force."""
    return reading.workload(store.db)
