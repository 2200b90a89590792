"""Accepting a submission as a queued version and its job, and reading it back to run it again."""

import json
import uuid
from contextlib import ExitStack
from typing import Any

from pydantic import Field, JsonValue, field_validator

from catalog.errors import Conflict, Forbidden, InvalidInput
from catalog.jobs import uploads
from catalog.jobs.broker import Broker, dispatch
from catalog.jobs.reading import QUEUE, no_job
from catalog.jobs.routing import (
    DEFAULT_QUEUE,
    Requirements,
    check_job_device,
    check_queue,
    live_workers,
)
from catalog.jobs.uploads import kind_of
from catalog.names import check_model_name
from catalog.protocol.jobs import JobKind, Submitted, UploadKind
from catalog.protocol.registry import Answer, Identity, Metadata
from catalog.redaction import HIDDEN, split_arguments
from catalog.registry import access
from catalog.registry.lifecycle import Accepted, Idempotency, accept_version, replay
from catalog.registry.lookup import model_properties
from catalog.settings.worker import UploadSettings
from catalog.sources import model_files
from catalog.sources.request import TraceRequest
from catalog.sources.spec import SourceSpec
from catalog.storage.database import Transaction
from catalog.storage.leases import lease
from catalog.storage.store import Store

_SUBMISSION = f"""
MATCH (j:Job {{id: $id}})-[:BUILDS]->(v:Version)
RETURN j {{.model, .request, .arguments_file}} AS job, v.created_by AS created_by, v {{
    .description, .tags, .git_commit, .weights_uri, .parent,
    upload: coalesce(j.upload, j.model_upload), device: j.device, queue: {QUEUE}
}} AS fields
"""

# The version of what a Job node holds.
_FORMAT = 2
_FIRST_FIELDS = (
    *("source", "arguments", "inputs", "method", "mode", "backward", "pretrained", "upload"),
    *("device", "queue", "description", "tags", "owner", "team", "git_commit", "weights_uri"),
)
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

    upload: str | None = Field(default=None, pattern="^[0-9a-f]{64}$")
    """The digest of a `.py` file, a zip or a saved model, from `POST /uploads`."""
    weights: str | None = Field(default=None, pattern="^[0-9a-f]{64}$")
    """The digest of a state dict or safetensors file to load into the model."""
    check: bool = True
    """Whether to run the experiments that test the invariants, where there are weights."""
    device: str = "auto"
    """`auto`, `cpu`, `cuda`, `cuda:N`, or `meta` for a weightless trace."""
    queue: str = DEFAULT_QUEUE
    """Only workers that were started with this `--queue` take the job."""

    _check_device = field_validator("device")(check_job_device)
    _check_queue = field_validator("queue")(check_queue)

    @property
    def digests(self) -> list[str]:
        """Its files, in the order in which to lease them."""
        return sorted({self.upload or "", self.weights or ""} - {""})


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
    idempotency = Idempotency.of(key, actor, name, _identity(submission, key))
    if earlier := replay(store.db, idempotency):
        return _submitted(name, earlier)
    spec = submission.spec
    _check_source(spec, submission.upload)
    if unknown := hidden_names(submission):
        raise InvalidInput(f"The argument {unknown[0]!r} is {HIDDEN}. Give its value again.")
    needs = checked_requirements(store, submission, must_isolate)
    broker.check()
    job = uuid.uuid4().hex

    def accept(tx: Transaction) -> Accepted:
        accepted = accept_version(
            tx, name, actor, submission, source=submission.source, job=job, idempotency=idempotency
        )
        if accepted.created:
            create_job(store, tx, job, name, accepted.number, submission, needs, actor)
        return accepted

    with ExitStack() as leases:
        # Keep the collector off the files until a job refers to them.
        for digest in submission.digests:
            leases.enter_context(lease(store, digest))
        _check_files(store, submission, limits)
        accepted = store.db.transaction(accept)
    if accepted.created:
        dispatch(store.db, broker, job)
    return _submitted(name, accepted)


def create_job(
    store: Store,
    tx: Transaction,
    job: str,
    name: str,
    number: int,
    submission: Submission,
    needs: Requirements,
    actor: Identity,
    kind: JobKind = "trace",
) -> None:
    properties = {
        "id": job,
        "format": _FORMAT,
        "kind": kind,
        "model": name,
        "version": number,
        "source": submission.source,
        "request": request_text(submission),
        "arguments_file": store.keep_arguments(split_arguments(submission.arguments)[1]),
        "model_upload" if submission.uploads_weights else "upload": submission.upload,
        "model_files": model_digests(submission),
        "device": needs.device,
        "worker_queue": needs.queue,
        "needs_isolation": needs.isolation,
        "submitted_by": actor.name,
        "may_replace_profiles": access.manages(actor, model_properties(tx, name)),
    }
    tx.run(_CREATE, properties=properties)


def request_text(submission: Submission) -> str:
    """Return the request as Neo4j holds it, where any reader can see it."""
    request = submission.model_dump(mode="json", include=set(TraceRequest.model_fields))
    request["arguments"], hidden = split_arguments(request["arguments"])
    return json.dumps({**request, "hidden": list(hidden)})


def read_request(store: Store, text: str, arguments_file: str | None) -> dict[str, Any]:
    """Undo `request_text`. Without their file, hidden arguments stay HIDDEN."""
    request: dict[str, Any] = json.loads(text)
    request.pop("hidden", None)
    request["arguments"] |= store.kept_arguments(arguments_file)
    return request


def hidden_names(request: TraceRequest) -> list[str]:
    return [name for name, value in request.arguments.items() if value == HIDDEN]


def require_arguments(request: TraceRequest) -> None:
    """Raise Conflict if a stored job has lost an argument that it needs to run."""
    if lost := hidden_names(request):
        raise Conflict(
            f"The job's argument {lost[0]!r} is gone: it might be a secret, so it is in no backup. "
            "Submit the model again."
        )


def needs_isolation(request: TraceRequest, must_isolate: bool) -> bool:
    """`must_isolate` is the server's rule for code. A saved model is isolated unless trusted."""
    is_untrusted = request.spec.traits.is_saved_model and not request.trust
    return is_untrusted or (must_isolate and _chooses_code(request))


def _identity(submission: Submission, key: str | None) -> Any:
    """Return what tells one submission from another. Its digest is stored with the key's.

    A new option counts only where it is used, so that stored digests still match after an upgrade.
    """
    given = submission.model_dump(mode="json", exclude_defaults=True)
    fields = submission.model_dump(mode="json", include={*given, *_FIRST_FIELDS})
    # Without the key as a salt, a reader could test guesses at a secret against the digest.
    return [key, fields] if split_arguments(submission.arguments)[1] else fields


def model_digests(submission: Submission) -> list[str] | None:
    """The uploads that expire after the job, and are in no backup. Code stays with its job."""
    model = submission.upload if submission.uploads_weights else None
    return [digest for digest in (model, submission.weights) if digest] or None


def _chooses_code(request: TraceRequest) -> bool:
    """A zoo's constructor may take text as the path of a checkpoint, and unpickle it."""
    has_text = any(map(_has_text, request.arguments.values()))
    return request.spec.traits.runs_code or has_text or request.weights is not None


def _has_text(value: JsonValue) -> bool:
    if isinstance(value, dict | list):
        return any(map(_has_text, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str)


def _submitted(name: str, accepted: Accepted) -> Submitted:
    return Submitted(job=accepted.job or "", model=name, version=accepted.number)


def _check_source(spec: SourceSpec, upload: str | None) -> None:
    if not spec.stays_inside or (spec.local_path and not upload):
        raise InvalidInput(
            f"The server reads no path of its own, and {str(spec)!r} names one. Use `catalog "
            "submit`, or send the file or a zip to POST /uploads, pass its digest as `upload` and "
            "write the path from the upload's root, as in model.py:build."
        )
    if upload and not (spec.local_path or spec.traits.runs_code):
        raise InvalidInput(f"The source {str(spec)!r} uses no upload. Leave `upload` out.")


def _check_files(store: Store, submission: Submission, limits: UploadSettings) -> None:
    if submission.upload:
        with store.files.open(submission.upload) as file:
            uploads.check_source(file, submission, limits)
    if submission.weights:
        with store.files.open(submission.weights) as file:
            model_files.check_weights(file, "")


def checked_requirements(store: Store, submission: Submission, must_isolate: bool) -> Requirements:
    """Return what a job asks of a worker. Raise Forbidden if its workers cannot isolate it."""
    isolation = needs_isolation(submission, must_isolate)
    needs = Requirements(submission.queue, submission.device, isolation)
    if not (isolation and needs.only_unisolated(live_workers(store.db))):
        return needs
    if must_isolate:
        raise Forbidden(
            "This catalog is open to other machines, and its workers cannot isolate submitted "
            "code. Use `catalog publish`, which traces the model where you are. An admin who "
            "trusts every submitter can set CATALOG_UNISOLATED_CODE=allow on the API."
        )
    raise Forbidden(
        "Loading a saved model can run any code that is in it, and this catalog's workers cannot "
        "isolate that. Add --trust if you trust whoever saved it."
    )


class JobSubmission(Answer):
    """What a job was submitted with."""

    model: str
    submission: Submission
    """An argument that might be a secret is `<hidden>`, except to the version's submitter."""
    upload_kind: UploadKind | None
    """What its `upload` is. None if it has none, or no longer."""
    files_kept: bool
    """False once its saved model or weights have been dropped, and must be uploaded again."""


def submission_of(store: Store, job: str, *, shown_to: Identity | None = None) -> JobSubmission:
    """Hidden arguments are shown only to whoever gave them."""
    for row in store.db.read(_SUBMISSION, id=job):
        stored = row["job"]
        # A profile job has the arguments of the version's first job, which another may have given.
        is_own = shown_to is None or shown_to.name == row["created_by"]
        file = stored["arguments_file"] if is_own else None
        request = read_request(store, stored["request"], file)
        submission = Submission(**request, **row["fields"])
        needed = set(submission.digests)
        kept = set(filter(store.files.exists, needed))
        kind = None
        if submission.upload and submission.upload in kept:
            with store.files.open(submission.upload) as file:
                kind = kind_of(file, UploadSettings.load())
        return JobSubmission(
            model=stored["model"],
            submission=submission,
            upload_kind=kind,
            files_kept=kept == needed,
        )
    raise no_job(job)
