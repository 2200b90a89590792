"""What the HTTP API says about jobs, workers and uploads."""

from datetime import datetime
from typing import Literal

from catalog.protocol.registry import Answer, Status

Stage = Literal[
    "queued", "preparing", "building", "tracing", "checking", "profiling", "writing", "done"
]
JobKind = Literal["trace", "profile"]
Isolation = Literal["namespaces", "landlock", "none"]
UploadKind = Literal["python", "zip", "model"]


class Job(Answer):
    """The work of tracing one submitted version, or of profiling it later."""

    id: str
    kind: JobKind = "trace"
    """A `profile` job is for a version that is ready, and stays so whatever becomes of the job."""
    model: str
    version: int
    source: str
    status: Status
    stage: Stage
    waiting: str | None
    """Why a queued job has not started, or what holds up a running one, such as a full disk."""
    error: str | None
    """Why it failed, with the user's part of the traceback."""
    notes: list[str]
    """What happened on the way, such as a fallback from the GPU or a lost worker."""
    device: str
    """The device that was asked for."""
    ran_on: str | None
    """The device that made the graph. `meta` is weightless."""
    queue: str
    attempts: int
    """How many times a worker has started it."""
    worker: str | None
    isolation: Isolation | None
    submitted_by: str
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    can_manage: bool
    """Whether the caller may cancel and retry it."""


class JobLog(Answer):
    """What the model printed, from some offset on."""

    text: str
    offset: int
    """Pass this as `offset` to get what follows."""
    done: bool
    """The job has ended, so nothing follows."""


class Submitted(Answer):
    """An accepted submission."""

    job: str
    model: str
    version: int


class Upload(Answer):
    """A stored `.py` file, zip, saved model or weights file."""

    upload: str
    """Its digest, to pass as `upload` or `weights` in a submission."""
    bytes: int
    kind: UploadKind


class Worker(Answer):
    """One live slot."""

    id: str
    host: str
    pid: int
    device: str
    device_name: str
    memory_bytes: int
    """The memory that a job may use on this device."""
    queue: str
    isolation: Isolation
    isolation_detail: str
    """Why no stronger level is in force."""
    job: str | None
    started_at: datetime
    outdated: bool = False
    """It runs an older release than the catalog, and gets no jobs until it is upgraded."""


class Workers(Answer):
    """The live workers, and how much there is for them to do."""

    items: list[Worker]
    next: None
    queued: int
    running: int
