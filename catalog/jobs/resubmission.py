"""What a job was submitted with, for running it again as it is or with changes."""

import json

from pydantic import BaseModel, ConfigDict

from catalog.jobs.reading import no_job
from catalog.jobs.submission import Submission
from catalog.storage.store import Store

_SUBMISSION = """
MATCH (j:Job {id: $id})-[:BUILDS]->(v:Version)
RETURN j.request AS request, {
    upload: coalesce(j.upload, j.model_upload), device: j.device, queue: j.queue,
    description: v.description, tags: v.tags, git_commit: v.git_commit, weights_uri: v.weights_uri,
    parent: v.parent
} AS fields
"""


class JobSubmission(BaseModel):
    """What a job was submitted with."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    submission: Submission
    files_kept: bool
    """False once its saved model or weights have been dropped, and must be uploaded again."""


def submission_of(store: Store, job: str) -> JobSubmission:
    for row in store.db.read(_SUBMISSION, id=job):
        submission = Submission(**json.loads(row["request"]), **row["fields"])
        needed = filter(None, (submission.upload, submission.weights))
        return JobSubmission(submission=submission, files_kept=all(map(store.files.exists, needed)))
    raise no_job(job)
