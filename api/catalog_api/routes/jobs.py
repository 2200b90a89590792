"""Handing a model to a worker; following, cancelling and retrying its job."""

import tempfile
from collections.abc import Container
from typing import IO, Annotated

from anyio import to_thread
from fastapi import APIRouter, Depends, Query, Request, Response

from catalog.errors import DiskFull, InvalidInput, TooLarge, Unavailable
from catalog.jobs import control, reading, uploads
from catalog.jobs.submission import JobSubmission, Submission, submission_of, submit
from catalog.protocol.jobs import Job, JobLog, Submitted, Upload, Workers
from catalog.protocol.registry import Status
from catalog.settings.worker import UploadSettings
from catalog.stack.ports import is_loopback
from catalog.storage.disk import NO_ROOM
from catalog.storage.files import digest_of
from catalog.storage.leases import lease
from catalog.storage.store import Store
from catalog_api.auth import PREFIX
from catalog_api.deps import (
    BrokerDep,
    IdempotencyKey,
    Page,
    Reader,
    StoreDep,
    Submitter,
    UploadLimits,
)
from catalog_api.limits import declared_length, stream_body
from catalog_api.paging import Paged

router = APIRouter(tags=["jobs"])

_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-proto", "x-real-ip", "via")
_BYTES = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}


def is_open(host: str, headers: Container[str]) -> bool:
    """Whether other machines reach the server: directly, or through a proxy in front of it."""
    return any(header in headers for header in _PROXY_HEADERS) or not is_loopback(host)


async def _must_isolate(request: Request, limits: UploadLimits) -> bool:
    if limits.unisolated_code != "local":
        return limits.unisolated_code == "refuse"
    return is_open(request.app.state.host, request.headers)


MustIsolate = Annotated[bool, Depends(_must_isolate)]


@router.post("/models/{name}/versions", status_code=202)
def submit_version(
    name: str,
    submission: Submission,
    actor: Submitter,
    store: StoreDep,
    broker: BrokerDep,
    limits: UploadLimits,
    must_isolate: MustIsolate,
    response: Response,
    key: IdempotencyKey = None,
) -> Submitted:
    """Queue a job that traces the source as the model's next version."""
    submitted = submit(
        store, broker, name, submission, actor, key=key, must_isolate=must_isolate, limits=limits
    )
    response.headers["Location"] = f"{PREFIX}/jobs/{submitted.job}"
    return submitted


@router.get("/jobs/{job}/submission")
def read_submission(job: str, actor: Submitter, store: StoreDep) -> JobSubmission:
    """What a job was submitted with, in the form that submits it again."""
    return submission_of(store, job, shown_to=actor)


@router.post(
    "/uploads",
    status_code=201,
    openapi_extra={"requestBody": {"required": True, "content": _BYTES}},
)
async def upload(
    request: Request,
    _: Submitter,
    store: StoreDep,
    limits: UploadLimits,
    model: Annotated[
        bool, Query(description="It is a saved model or weights, which have a higher size limit.")
    ] = False,
) -> Upload:
    """Store a `.py` file, a zip, a saved model or weights, sent as the raw body."""
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise InvalidInput("Send the file's bytes as the body, as `curl --data-binary @FILE` does.")
    with tempfile.TemporaryFile() as file:
        await _receive(request, file, store, *limits.upload_limit(model))
        return await to_thread.run_sync(_keep, store, file, limits, model)


async def _receive(
    request: Request, file: IO[bytes], store: Store, limit: int, setting: str
) -> None:
    too_large = TooLarge(
        f"The upload is over the limit of {limit:,} bytes ({setting}). Leave out large data, "
        "or use `catalog publish`."
    )
    temporary, files = store.temporary_disk(), store.files.disk

    def require_room(unwritten: int) -> None:
        """The whole upload is copied into the file store, while the temporary file still exists."""
        whole = file.tell() + unwritten
        temporary.require_room(unwritten)
        if files:
            files.require_room(whole + unwritten if files.is_same(temporary) else whole)

    def write(chunk: bytes) -> None:
        require_room(len(chunk))
        file.write(chunk)
        file.flush()

    require_room(declared_length(request, limit, too_large))
    try:
        async for chunk in stream_body(request, limit, too_large):
            await to_thread.run_sync(write, chunk)
    except OSError as error:
        kind = DiskFull if error.errno in NO_ROOM else Unavailable
        raise kind(f"The server cannot hold the upload: {error.strerror}.") from error


def _keep(store: Store, file: IO[bytes], limits: UploadSettings, is_model: bool) -> Upload:
    size, kind = file.tell(), uploads.check_new(file, limits, is_model=is_model)
    with lease(store, digest_of(file)):
        return Upload(upload=store.files.put(file), bytes=size, kind=kind)


@router.get("/jobs")
def list_jobs(
    store: StoreDep,
    page: Page,
    reader: Reader,
    status: Annotated[list[Status] | None, Query(description="Any of these.")] = None,
    model: str | None = None,
) -> Paged[Job]:
    """Jobs, the newest first."""
    rows = reading.list_jobs(store.db, status or [], model, page.after(str), page.limit + 1)
    found = page.cut(rows, lambda row: row["position"])
    return Paged(items=reading.describe(store.db, found.items, reader), next=found.next)


@router.get("/jobs/{job}")
def get_job(job: str, reader: Reader, store: StoreDep) -> Job:
    return reading.get_job(store.db, job, reader)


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
