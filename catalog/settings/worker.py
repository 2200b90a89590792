"""Limits on submitted code and on a job, and how a worker isolates it."""

from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from catalog.settings.base import Section


class UploadSettings(Section):
    """Submitted code"""

    upload_bytes: PositiveInt = 1024**3
    """Largest `.py` file or zip."""
    archive_bytes: PositiveInt = 4 * 1024**3
    """Most that a zip may expand to."""
    model_file_bytes: PositiveInt = 16 * 1024**3
    """Largest upload of a saved model or of weights, and the most that it may expand to."""
    archive_files: PositiveInt = 20_000
    """Most entries in a zip."""
    archive_depth: PositiveInt = 40
    """Most folders around a file in a zip."""
    unisolated_code: Literal["local", "allow", "refuse"] = "local"
    """Whether submitted code may go to a worker that cannot isolate it. `local` allows that only
    while the API is reached over loopback alone. Set it on the API."""

    def upload_limit(self, is_model: bool) -> tuple[int, str]:
        """The most bytes in an upload, and the variable that sets it."""
        if is_model:
            return self.model_file_bytes, "CATALOG_MODEL_FILE_BYTES"
        return self.upload_bytes, "CATALOG_UPLOAD_BYTES"

    def expansion_limit(self, is_model: bool) -> tuple[int, str]:
        """The same, for what a zip expands to."""
        return (
            self.upload_limit(True) if is_model else (self.archive_bytes, "CATALOG_ARCHIVE_BYTES")
        )


class WorkerSettings(Section):
    """Workers"""

    job_seconds: PositiveFloat = 900
    """Longest that building and tracing a model may take on one device."""
    job_memory_bytes: NonNegativeInt = 0
    """Most resident memory for a job's processes together. 0 is half of what the host or the
    container has."""
    job_gpu_bytes: NonNegativeInt = 0
    """Most GPU memory for a job's tensors. 0 is all of it."""
    job_output_bytes: PositiveInt = 16 * 1024**2
    """Most that a job may print before it is stopped."""
    job_log_bytes: PositiveInt = 256 * 1024
    """How much of a job's output is kept: its start and its end."""
    job_result_bytes: PositiveInt = 256 * 1024**2
    """Largest graph document that a job may hand back."""
    job_scratch_bytes: PositiveInt = 2 * 1024**3
    """Most that a job may write to a temporary folder."""
    job_processes: PositiveInt = 128
    """Most processes that a job may run at once."""
    job_attempts: PositiveInt = 3
    """How many times a job may lose its worker or runner before it fails."""
    job_lease_seconds: float = Field(default=20, ge=2)
    """How long a worker may be silent before its job goes to another."""
    fetch_stall_seconds: PositiveFloat = 60
    """How long a download from a hub or a registry may make no progress before its job fails."""
    outage_seconds: PositiveFloat = 600
    """How long a worker holds on to a job while Neo4j or the file store is away."""
    runner_start_seconds: PositiveFloat = 600
    """Longest that a worker waits for torch to be imported."""
    isolation: Literal["auto", "namespaces", "landlock", "none"] = "auto"
    """`auto` takes the strongest level that the host allows. With a named level, a worker that
    cannot have it does not start."""
    bwrap: str = ""
    """Path of bubblewrap. Defaults to the one that `catalog up` installs, or the one on `PATH`."""
    runner_paths: str = ""
    """More files and folders that jobs may read, such as shared weights, separated by `:`."""
    runner_variables: str = ""
    """More environment variables that jobs inherit from the worker, separated by `,`."""
