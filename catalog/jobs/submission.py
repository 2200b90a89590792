"""Accepting a submission as a queued version and its job."""

import uuid
from contextlib import AbstractContextManager, nullcontext

from pydantic import Field, JsonValue, field_validator

from catalog.errors import Forbidden, InvalidInput
from catalog.jobs import archives
from catalog.jobs.broker import Broker
from catalog.jobs.dispatch import dispatch
from catalog.jobs.presence import live_workers
from catalog.jobs.routing import DEFAULT_QUEUE, Needs, check_job_device, check_queue
from catalog.names import check_model_name
from catalog.protocol.jobs import Submitted
from catalog.protocol.registry import Identity, Metadata
from catalog.registry.lifecycle import Accepted, Idempotency, accept_version, replay
from catalog.settings.uploads import UploadSettings
from catalog.sources.request import TraceRequest
from catalog.sources.spec import SourceSpec
from catalog.storage.database import Transaction
from catalog.storage.leases import lease
from catalog.storage.store import Store

# The version of what a Job node holds.
_FORMAT = 1
_CREATE = """
MATCH (v:Version {model: $properties.model, number: $properties.version})
CREATE (j:Job {
    status: 'queued', stage: 'queued', attempts: 0, losses: 0, notes: [], log: '',
    created_at: timestamp(), sent: timestamp(), position: toString(timestamp()) + $properties.id
})-[:BUILDS]->(v)
SET j += $properties
"""


class Submission(Metadata, TraceRequest):
    """A model for a worker to trace. Paths in `source` are relative to the upload."""

    upload: str | None = Field(None, pattern="^[0-9a-f]{64}$")
    """The digest of a `.py` file or zip, from `POST /uploads`."""
    device: str = "auto"
    """`auto`, `cpu`, `cuda`, `cuda:N`, or `meta` for a weightless trace."""
    queue: str = DEFAULT_QUEUE
    """Only workers that were started with this `--queue` take the job."""

    _check_device = field_validator("device")(check_job_device)
    _check_queue = field_validator("queue")(check_queue)


def submit(
    store: Store,
    broker: Broker,
    name: str,
    submission: Submission,
    actor: Identity,
    *,
    key: str | None,
    must_isolate: bool,
    limits: UploadSettings,
) -> Submitted:
    """Accept a submission. From the commit on, nothing that fails can lose it."""
    check_model_name(name)
    idempotency = Idempotency.of(key, actor, name, submission.model_dump(mode="json"))
    if earlier := replay(store.db, idempotency):
        return _submitted(name, earlier)
    spec = submission.spec
    _check_source(spec, submission.upload)
    is_code = _chooses_code(submission)
    needs = Needs(submission.queue, submission.device, must_isolate and is_code)
    _check_isolation(store, needs)
    broker.check()
    job = uuid.uuid4().hex

    def accept(tx: Transaction) -> Accepted:
        accepted = accept_version(
            tx, name, actor, submission, source=submission.source, job=job, idempotency=idempotency
        )
        if accepted.created:
            properties = {
                "id": job,
                "format": _FORMAT,
                "model": name,
                "version": accepted.number,
                "source": submission.source,
                "request": submission.model_dump_json(include=set(TraceRequest.model_fields)),
                "upload": submission.upload,
                "device": needs.device,
                "queue": needs.queue,
                "is_code": is_code,
                "needs_isolation": needs.isolation,
                "submitted_by": actor.name,
            }
            tx.run(_CREATE, properties=properties)
        return accepted

    with _kept(store, submission.upload):
        if submission.upload:
            _check_upload(store, submission.upload, spec, limits)
        accepted = store.db.transaction(accept)
    if accepted.created:
        dispatch(store.db, broker, job)
    return _submitted(name, accepted)


def _chooses_code(request: TraceRequest) -> bool:
    """A zoo's constructor may take text as the path of a checkpoint, and unpickle it."""
    return request.spec.traits.runs_code or any(map(_has_text, request.arguments.values()))


def _has_text(value: JsonValue) -> bool:
    if isinstance(value, dict | list):
        return any(map(_has_text, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str)


def _submitted(name: str, accepted: Accepted) -> Submitted:
    return Submitted(job=accepted.job or "", model=name, version=accepted.number)


def _kept(store: Store, upload: str | None) -> AbstractContextManager[None]:
    """Keep the collector off an upload until a job refers to it."""
    return lease(store, upload) if upload else nullcontext()


def _check_source(spec: SourceSpec, upload: str | None) -> None:
    if not spec.stays_inside or (spec.local_path and not upload):
        raise InvalidInput(
            f"The server reads no path of its own, and {str(spec)!r} names one. Use `catalog "
            "submit`, or send the file or a zip to POST /uploads, pass its digest as `upload` and "
            "write the path from the upload's root, as in model.py:build."
        )
    if upload and not (spec.local_path or spec.traits.runs_code):
        raise InvalidInput(f"The source {str(spec)!r} uses no upload. Leave `upload` out.")


def _check_upload(store: Store, upload: str, spec: SourceSpec, limits: UploadSettings) -> None:
    with store.files.open(upload) as file:
        if archives.kind_of(file) == "python":
            if spec.kind != "file":
                raise InvalidInput(
                    f"The upload is one Python file, and {str(spec)!r} needs a zip. For a "
                    "factory in that file, write the source as model.py:factory."
                )
            archives.inside_path(spec.location, limits)
            return
        archives.root_of(spec, archives.list_files(file, limits))


def _check_isolation(store: Store, needs: Needs) -> None:
    if needs.isolation and needs.only_unisolated(live_workers(store.db)):
        raise Forbidden(
            "This catalog is open to other machines, and its workers cannot isolate submitted "
            "code. Use `catalog publish`, which traces the model where you are. An admin who "
            "trusts every submitter can set CATALOG_UNISOLATED_CODE=allow on the API."
        )
