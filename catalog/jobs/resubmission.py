"""What a job was submitted with, for running it again as it is or with changes."""

import json

from pydantic import BaseModel, ConfigDict

from catalog.jobs.reading import no_job
from catalog.jobs.submission import Submission
from catalog.jobs.uploads import UploadKind, kind_of
from catalog.settings.worker import UploadSettings
from catalog.storage.store import Store

_SUBMISSION = """
MATCH (j:Job {id: $id})-[:BUILDS]->(v:Version)
RETURN j.model AS model, j.request AS request, {
    upload: coalesce(j.upload, j.model_upload), device: j.device, queue: j.queue,
    description: v.description, tags: v.tags, git_commit: v.git_commit, weights_uri: v.weights_uri,
    parent: v.parent
} AS fields
"""


class JobSubmission(BaseModel):
    """What a job was submitted with."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    model: str
    submission: Submission
    upload_kind: UploadKind | None
    """What its `upload` is. None if it has none, or no longer."""
    files_kept: bool
    """False once its saved model or weights have been dropped, and must be uploaded again."""


def submission_of(store: Store, job: str) -> JobSubmission:
    for row in store.db.read(_SUBMISSION, id=job):
        submission = Submission(**json.loads(row["request"]), **row["fields"])
        needed = set(submission.digests)
        kept = set(filter(store.files.exists, needed))
        kind = None
        if submission.upload and submission.upload in kept:
            with store.files.open(submission.upload) as file:
                kind = kind_of(file, UploadSettings.load())
        return JobSubmission(
            model=row["model"], submission=submission, upload_kind=kind, files_kept=kept == needed
        )
    raise no_job(job)
