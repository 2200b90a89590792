"""Jobs, and the workers that run them. A `job` is an id, or its version as `name:3`."""

import time

from catalog.client.connection import Body, Connected, Progress, route
from catalog.client.models import names_a_version, version_route
from catalog.errors import Conflict, NotFound, TimedOut, TraceError, Unavailable

_SHORTEST_PAUSE_SECONDS = 0.025
_LONGEST_PAUSE_SECONDS = 1.0


class Jobs(Connected):
    def jobs(
        self, *, status: str | None = None, model: str | None = None, limit: int | None = None
    ) -> Body:
        """Jobs, the newest first."""
        return self._connection.pages("/jobs", status=status, model=model, limit=limit)

    def job(self, job: str) -> Body:
        """One job's status, stage and error."""
        return self._connection.get(self._job_route(job))

    def log(self, job: str, offset: int = 0) -> Body:
        """What the job's model printed, from `offset` on."""
        return self._connection.get(self._job_route(job, "log"), offset=offset)

    def cancel(self, job: str) -> Body:
        """Stop a job that is queued or running."""
        return self._connection.call("POST", self._job_route(job, "cancel"))

    def retry(self, job: str) -> Body:
        """Queue a failed or cancelled job again."""
        return self._connection.call("POST", self._job_route(job, "retry"))

    def workers(self) -> Body:
        """The live workers, and how many jobs are queued and running."""
        return self._connection.get("/workers")

    def wait(
        self, job: str, *, timeout: float | None = None, progress: Progress | None = None
    ) -> Body:
        """Return the job once it is ready, or raise why it is not. Waits out a server's restart."""
        from catalog.settings.client import ClientSettings

        outage = ClientSettings.load().client_outage_seconds
        path, started = self._job_route(job), time.monotonic()
        shown: list[str] = []
        while True:
            left = float("inf") if timeout is None else started + timeout - time.monotonic()
            try:
                found = self._connection.call(
                    "GET", path, retry_seconds=min(outage, left), progress=progress
                )
            except Unavailable as error:
                raise Unavailable(f"{error} The job is not lost: {_resume(job)}") from None
            lines = _status_lines(found)
            for line in lines:
                if progress and line not in shown:
                    progress(line)
            shown = lines
            if found["status"] not in ("queued", "running"):
                return self._outcome(found)
            if left <= 0:
                state = found["waiting"] or f"It is {found['status']}."
                raise TimedOut(f"The job has not ended after {timeout:g} s. {state} {_resume(job)}")
            # Asking at a twentieth of the time so far notices the end at most 5% late.
            pause = (time.monotonic() - started) / 20
            time.sleep(max(_SHORTEST_PAUSE_SECONDS, min(pause, _LONGEST_PAUSE_SECONDS, left)))

    def _outcome(self, job: Body) -> Body:
        version, key = f"{job['model']}:{job['version']}", job["id"]
        if job.get("kind") == "profile":
            version = f"The profile of {version}"
        if job["status"] == "failed":
            printed = self.log(key)["text"]
            hint = f"\nSee what it printed: catalog jobs log {key}" if printed else ""
            raise TraceError(f"{version} failed. {job['error']}{hint}")
        if job["status"] == "cancelled":
            raise Conflict(f"{version} was cancelled. `catalog jobs retry {key}` runs it again.")
        return job

    def _job_route(self, job: str, *rest: str) -> str:
        if names_a_version(job):
            version = self._connection.get(version_route(job))
            if not version["job"]:
                raise NotFound(f"{job} was published, so no job traced it.")
            job = version["job"]
        return route("jobs", job, *rest)


def _resume(job: str) -> str:
    return f"`catalog jobs wait {job}` follows it."


def _status_lines(job: Body) -> list[str]:
    lines = list(job["notes"])
    if job["status"] in ("queued", "running"):
        lines.append(job["waiting"] or job["stage"])
    return [f"{job['model']}:{job['version']}: {line}" for line in lines]
